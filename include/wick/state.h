/* State has one shape: an ordered list of names, each bound to a live tensor or number.
 *
 * Whatever has state adds it to such a list behind a prefix, as in wk_module_state(model, state, "model/"). Saving
 * reads through the list and loading writes through it, so the owners must outlive it. */
#ifndef WICK_STATE_H
#define WICK_STATE_H

#include <wick/error.h>

typedef struct wk_state wk_state;

WK_API wk_state *wk_state_new(void);
WK_API void wk_state_free(wk_state *state);

/* Each binds the name `prefix` + `name`, which must be new. `prefix` may be NULL. The list keeps the tensor alive. */
WK_API wk_status wk_state_add_tensor(wk_state *state, const char *prefix, const char *name, wk_tensor *tensor);
WK_API wk_status wk_state_add_int(wk_state *state, const char *prefix, const char *name, int64_t *value);
WK_API wk_status wk_state_add_double(wk_state *state, const char *prefix, const char *name, double *value);

#endif
