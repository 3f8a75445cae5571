/* The tensors that a node keeps for its backward.
 *
 * What is kept is a private handle with the storage, the geometry and the version counter, and no history. So a node
 * never holds its own output, and later changes to the user's handle do not reach it. */
#ifndef WICK_CORE_AUTOGRAD_SAVED_H
#define WICK_CORE_AUTOGRAD_SAVED_H

#include "core/autograd/node.h"

typedef struct wki_region wki_region;

typedef enum { WKI_SAVED_NOTHING, WKI_SAVED_INPUT, WKI_SAVED_OUTPUT, WKI_SAVED_INTERMEDIATE } wki_saved_role;

struct wki_saved {
    wki_saved_role role;
    size_t index; /* of the input or output */
    wk_tensor *tensor;
    uint64_t version;
    wki_region *region; /* under activation checkpointing: what recomputes the tensor, which is not kept */
    size_t slot;
};

/* Makes room for `count` tensors, which wki_save then adds one by one; NULL saves a gap. */
wk_status wki_reserve_saved(wki_node *node, size_t count);
wk_status wki_save(wki_node *node, const wk_tensor *t, wki_saved_role role, size_t index);
/* Notes each one's version, once the call has made its own writes. */
void wki_seal_saved(wki_node *node);

/* Fails if what the node saved was freed or overwritten. */
wk_status wki_check_saved(wki_node *node);

/* Keeps what the node saved until the scope ends, even if another pass frees it, or fails if one has already. */
wk_status wki_hold_saved(wki_node *node);

/* A saved tensor of a node that is held. With `with_history`, gradients flow from it as they did from the original. */
wk_tensor *wki_unpack(wki_node *node, size_t position, bool with_history);

void wki_free_saved(wki_node *node);

/* Raises the error for a tensor that was overwritten: `what` it was, and what its counter knows of the writer. */
wk_status wki_fail_overwritten(const char *what, const wk_ints *shape, const char *use, const wki_version *version);

#endif
