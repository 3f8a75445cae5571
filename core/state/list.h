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

/* The entry of that name, or NULL with no error. */
wki_entry *wki_state_find(const wk_state *state, const char *name);

/* Where a tensor or a number lives. */
wki_region wki_entry_region(const wki_entry *entry);

/* A new string of both, of which `prefix` may be NULL; NULL with an error raised on failure. */
char *wki_concat(const char *prefix, const char *rest);
/* Whether `text` starts with `prefix`, which may be NULL. */
bool wki_starts_with(const char *text, const char *prefix);

#endif
