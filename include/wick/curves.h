/* A run's curves, as an SVG picture. wk_fit draws one, and any other loop can. It serves one thread at a time. */
#ifndef WICK_CURVES_H
#define WICK_CURVES_H

#include <wick/metrics.h>
#include <wick/state.h>

typedef struct wk_curves wk_curves;

WK_API wk_curves *wk_curves_new(void);
WK_API void wk_curves_free(wk_curves *curves);

/* Adds a point to each named curve. Steps never go down. A name is UTF-8 with no control character, and "val_loss"
 * shares a panel with "loss". A long curve is thinned to a few hundred means with their ranges, so memory does not grow
 * with the run. A value that is not finite is marked, and left out of the line. */
WK_API wk_status wk_curves_add(wk_curves *curves, int64_t step, wk_metrics values);

/* Replaces the file atomically. Equal curves give equal bytes. */
WK_API wk_status wk_curves_write_svg(const wk_curves *curves, const char *path);

/* Adds the points so far to `state`, as the text "points" behind `prefix`, which a load puts back. The text is a copy,
 * so make the state anew for each save. */
WK_API wk_status wk_curves_state(wk_curves *curves, wk_state *state, const char *prefix);

#endif
