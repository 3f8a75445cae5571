/* State has one shape: an ordered list of names, each bound to a live tensor, a live number or a text.
 *
 * Whatever has state adds it to such a list behind a prefix, as in wk_module_state(model, state, "model/"). Saving
 * reads through the list and loading writes through it, so the owners must outlive it. */
#ifndef WICK_STATE_H
#define WICK_STATE_H

#include <wick/error.h>

typedef struct wk_state wk_state;

WK_API wk_state *wk_state_new(void);
WK_API void wk_state_free(wk_state *state);

/* Each binds the name `prefix` + `name`, which must be new. `prefix` may be NULL. The list keeps the tensor alive.
 * Tied weights are one tensor under two names. */
WK_API wk_status wk_state_add_tensor(wk_state *state, const char *prefix, const char *name, wk_tensor *tensor);
WK_API wk_status wk_state_add_int(wk_state *state, const char *prefix, const char *name, int64_t *value);
WK_API wk_status wk_state_add_double(wk_state *state, const char *prefix, const char *name, double *value);
/* The list keeps a copy of `text`, which is UTF-8. A load replaces the copy, at any length: read it with
 * wk_state_get_text. */
WK_API wk_status wk_state_add_text(wk_state *state, const char *prefix, const char *name, const char *text);

/* Settings, such as a batch size or a fingerprint of the data. They are saved like any entry, but a load only compares
 * them, and fails, loose or not, if one differs. `advice`, unless NULL, follows the two values in the message:
 * "resume with the batch size that the run began with". */
WK_API wk_status wk_state_require_int(wk_state *state, const char *prefix, const char *name, int64_t value,
                                      const char *advice);
WK_API wk_status wk_state_require_double(wk_state *state, const char *prefix, const char *name, double value,
                                         const char *advice);
WK_API wk_status wk_state_require_text(wk_state *state, const char *prefix, const char *name, const char *value,
                                       const char *advice);

/* Has a load refuse, before it writes anything, a NaN or a value outside [low, high] for an entry that is already in
 * the list: a number, or a tensor of one element. */
WK_API wk_status wk_state_set_range(wk_state *state, const char *prefix, const char *name, double low, double high);

/* Lets a load pass over an entry that is already in the list, if the source lacks it. The entry keeps its value. */
WK_API wk_status wk_state_set_optional(wk_state *state, const char *prefix, const char *name);

/* For an owner that makes state on demand: has `bind` called at the start of each load or copy, for each name behind
 * `prefix` that only the source has. It gets the name without the prefix, and may add that entry, which stays even if
 * the load fails. An error that it raises fails the load. */
typedef void (*wk_bind_fn)(wk_state *state, const char *prefix, const char *name, void *user);
WK_API wk_status wk_state_on_unexpected(wk_state *state, const char *prefix, wk_bind_fn bind, void *user);

/* Has `loaded` called after each load or copy that wrote an entry behind `prefix`, once all is written, for an owner
 * that must refresh what it derives from its state. Calls come in the order of registration. */
WK_API wk_status wk_state_on_load(wk_state *state, const char *prefix, void (*loaded)(void *user), void *user);

typedef enum { WK_STATE_TENSOR, WK_STATE_INT, WK_STATE_DOUBLE, WK_STATE_TEXT } wk_state_kind;

/* The entries, in the order in which they were added. A name lasts as long as the list. */
WK_API size_t wk_state_len(const wk_state *state);
WK_API const char *wk_state_name(const wk_state *state, size_t index);
WK_API wk_state_kind wk_state_kind_of(const wk_state *state, size_t index);
WK_API bool wk_state_contains(const wk_state *state, const char *name);

/* An entry's value, by its full name; WK_ERROR_NOT_FOUND if there is none. A number and a tensor of one element stand
 * in for each other, as they do in a file: a number comes as a new tensor of rank 0. A text lasts until the next load.
 */
WK_API wk_tensor *wk_state_get_tensor(const wk_state *state, const char *name);
WK_API wk_status wk_state_get_int(const wk_state *state, const char *name, int64_t *value);
WK_API wk_status wk_state_get_double(const wk_state *state, const char *name, double *value);
WK_API const char *wk_state_get_text(const wk_state *state, const char *name);

typedef enum {
    WK_SKIP_MISSING,    /* the source lacks it */
    WK_SKIP_UNEXPECTED, /* only the source has it */
    WK_SKIP_MISSHAPEN   /* another shape, or a text for a number */
} wk_skip_reason;

/* For wk_state_copy_ and the loads of checkpoint.h. */
typedef struct wk_load_options {
    size_t size;
    /* Takes only the source's entries whose names start with `prefix`, with that start replaced by `rename` unless it
     * is NULL. Entries of the destination that do not start that way are left alone. So "model/" and "" load a run's
     * weights into a bare module's state, and "" and "model/" do the reverse. */
    const char *prefix, *rename;
    /* Skips missing, unexpected and misshapen entries instead of failing. Each is then passed to `on_skip`, unless it
     * is NULL, under the destination's name and with a sentence that says why. If no name at all is common to both
     * sides, the load still fails. */
    bool loose;
    void (*on_skip)(const char *name, wk_skip_reason reason, const char *message, void *user);
    void *user;
    /* The most bytes that a file can make the loader allocate. 0 is 256 MiB plus four times the file's size. */
    size_t memory_limit;
    /* For another program's weights. Each holds shell patterns, such as "h.*.attn.bias", for
     * the destination's names. Entries that match `ignore` are passed over on both sides, and the rest stay strict.
     * Those that match `transpose` are matrices that the source holds transposed; a pattern that matches none is an
     * error. */
    wk_strings ignore, transpose;
} wk_load_options;
/* clang-format off */
#define WK_LOAD_DEFAULTS \
    { sizeof(wk_load_options), NULL, NULL, false, NULL, NULL, 0, {NULL, 0}, {NULL, 0} }
/* clang-format on */
WK_API wk_status wk_load_options_init(wk_load_options *options, size_t size);

/* Copies `source` into `self` by name, all or nothing, with no history and with versions bumped. Shapes must agree.
 * Values are converted: floats round, and an integer or bool destination refuses a value that it cannot hold. Names
 * that are tied in `self` must get equal values, and one of them is enough. WK_ERROR_MISMATCH lists every entry that
 * does not fit. */
WK_API wk_status wk_state_copy_(wk_state *self, const wk_state *source, const wk_load_options *options);

#endif
