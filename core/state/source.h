/* What a state is loaded from: another state, or a file that gives its values a piece at a time. */
#ifndef WICK_CORE_STATE_SOURCE_H
#define WICK_CORE_STATE_SOURCE_H

#include <wick/state.h>

#include "core/state/region.h"

typedef struct {
    char *name; /* after renaming */
    bool is_text;
    wk_dtype dtype;
    wk_ints shape, piece; /* `read` takes the blocks of the walk with these two */
    wk_tensor *tensor;    /* the values, if they are in memory: `verify` and `read` are then not called */
} wki_stored;

typedef struct wki_source wki_source;
struct wki_source {
    const char *label; /* for messages: "'run.h5'", "the source" */
    wki_stored **entries;
    size_t count;
    /* Fails unless all of the entry's values can be read, and are intact. */
    wk_status (*verify)(wki_source *source, const wki_stored *stored);
    /* Values that last until the next call. Once the entry is verified it needs no more memory. */
    wk_status (*read)(wki_source *source, const wki_stored *stored, wki_block block, wki_region *values);
    /* A verified text, for wki_free, or NULL with an error raised. */
    char *(*read_text)(wki_source *source, const wki_stored *stored);
};

wk_status wki_load_options_read(wk_load_options *options, const wk_load_options *given);

/* The destination's name for a source's entry that starts with the options' prefix, for wki_free. */
char *wki_renamed(const wk_load_options *options, const char *name);

/* Copies an entry's values into `out`, of the same shape. */
wk_status wki_source_copy(wki_source *source, const wki_stored *stored, wki_region out);

/* wk_state_copy_, from a source whose entries are selected and renamed already. */
wk_status wki_state_load(wk_state *state, wki_source *source, const wk_load_options *options);

#endif
