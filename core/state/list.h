/* The inside of a wk_state, for the code that saves and loads one. */
#ifndef WICK_CORE_STATE_LIST_H
#define WICK_CORE_STATE_LIST_H

#include <wick/state.h>

#include "core/state/region.h"

typedef struct {
    char *name;
    wk_state_kind kind;
    wk_tensor *tensor;
    char *text;
    void *number; /* the owner's int64_t or double, or `setting` */
    union {
        int64_t as_int;
        double as_double;
    } setting;
    bool is_setting, has_range, is_optional;
    char *advice;
    void (*take_text)(const char *text, void *owner); /* see wki_state_add_live_text */
    void *owner;
    double low, high;
    bool is_part, is_copy; /* see wki_state_add_part */
    wk_ints whole_shape, start;
} wki_entry;

typedef struct {
    char *prefix;
    void (*loaded)(void *user); /* or else */
    wk_bind_fn bind;
    void *user;
} wki_load_listener;

struct wk_state {
    wki_entry **entries;
    size_t count, capacity;
    wki_entry **slots; /* the same entries by name: open addressing, at most half full */
    size_t slot_count;
    wki_load_listener *listeners;
    size_t listener_count, listener_capacity;
};

/* wk_state_add_text, for an owner whose state has no fixed shape: a load gives it the new text once all is written. */
wk_status wki_state_add_live_text(wk_state *state, const char *prefix, const char *name, const char *text,
                                  void (*take)(const char *text, void *owner), void *owner);

/* wk_state_add_tensor, for state that ranks share. A part is the box from `start` on in a whole of that shape: a load
 * fills it from the whole, and it cannot be saved or copied from. A copy is not live, and cannot be loaded into.
 * `advice` says what to do instead. */
wk_status wki_state_add_part(wk_state *state, const char *prefix, const char *name, wk_tensor *part,
                             wk_ints whole_shape, wk_ints start, const char *advice);
wk_status wki_state_add_copy(wk_state *state, const char *prefix, const char *name, wk_tensor *copy,
                             const char *advice);
/* Fails if an entry behind `prefix` is a part. */
wk_status wki_state_check_whole(const wk_state *state, const char *prefix);

/* The entry of that name, or NULL with no error. */
wki_entry *wki_state_find(const wk_state *state, const char *name);

/* Where a tensor or a number lives. */
wki_region wki_entry_region(const wki_entry *entry);

/* A new string of both, of which `prefix` may be NULL; NULL with an error raised on failure. */
char *wki_concat(const char *prefix, const char *rest);
/* Whether `text` starts with `prefix`, which may be NULL. */
bool wki_starts_with(const char *text, const char *prefix);

#endif
