/* Reporting on a run: a JSON Lines file, a TensorBoard event file and a progress bar. wk_fit uses them, and any other
 * loop can. Each serves one thread at a time. */
#ifndef WICK_METRICS_H
#define WICK_METRICS_H

#include <stdio.h>
#include <wick/error.h>

typedef struct {
    const char *name;
    double value;
} wk_metric;

/* A borrowed list, which lasts as WK_TENSORS does: WK_METRICS({"loss", loss}, {"lr", lr}). */
typedef struct wk_metrics {
    const wk_metric *v;
    size_t n;
    WK_NO_TEMPORARIES
} wk_metrics;

#ifdef __cplusplus
#define WK_METRICS(...) (::wk_detail::make_list<wk_metrics, wk_metric>({__VA_ARGS__}))
#define WK_NO_METRICS (wk_metrics{nullptr, 0})
#else
#define WK_METRICS(...) \
    ((wk_metrics){(const wk_metric[]){__VA_ARGS__}, sizeof((wk_metric[]){__VA_ARGS__}) / sizeof(wk_metric)})
#define WK_NO_METRICS ((wk_metrics){NULL, 0})
#endif

/* The value of that name; NaN, with no error, if there is none. */
WK_API double wk_metrics_find(wk_metrics list, const char *name);

typedef struct wk_metrics_file wk_metrics_file;

/* Opens the file to go on after `step`. 0 empties it. For a resumed run, the lines up to `step` stay, and later ones
 * go, a half-written one too; a file that holds anything but such lines is refused and left alone. */
WK_API wk_metrics_file *wk_metrics_file_open(const char *path, int64_t step);
WK_API void wk_metrics_file_close(wk_metrics_file *file);

/* Writes {"step":12,"loss":0.53} at once, with no buffer. Steps count from 1 and never go down. Names are distinct, in
 * UTF-8 with no control character, and a value that is not finite is written as null. */
WK_API wk_status wk_metrics_file_write(wk_metrics_file *file, int64_t step, wk_metrics values);

/* Waits until the lines are on the disk. Call it before saving the checkpoint that a resume would start from. */
WK_API wk_status wk_metrics_file_sync(wk_metrics_file *file);

typedef struct wk_tensorboard wk_tensorboard;

/* The same four calls for TensorBoard's scalars, which are float32. The file is "events.out.tfevents.0.wick" in
 * `folder`, which is made if need be, parents too. Like the lines above it holds no times, so a resumed run writes
 * again the very bytes that it cut off, and a TensorBoard that is watching stays right. */
WK_API wk_tensorboard *wk_tensorboard_open(const char *folder, int64_t step);
WK_API void wk_tensorboard_close(wk_tensorboard *board);
WK_API wk_status wk_tensorboard_write(wk_tensorboard *board, int64_t step, wk_metrics values);
WK_API wk_status wk_tensorboard_sync(wk_tensorboard *board);

typedef struct wk_progress wk_progress;

/* Shows the way from `done` to `total` steps on `file`. On a terminal that is one line, redrawn up to ten times a
 * second. Elsewhere it is a plain line at each tenth of the way, and at least one every half minute. */
WK_API wk_progress *wk_progress_new(FILE *file, int64_t done, int64_t total);
/* Leaves the bar as it last stood, and ends its line. */
WK_API void wk_progress_free(wk_progress *progress);

/* Shows `label`, which may be NULL, the count, the rate, the time left and the values. */
WK_API wk_status wk_progress_update(wk_progress *progress, int64_t done, const char *label, wk_metrics values);
/* Prints a line that stays, above the bar. The newline is added. */
WK_API wk_status wk_progress_print(wk_progress *progress, const char *format, ...) WK_PRINTF(2, 3);

#endif
