/* An array that is read a run of rows at a time, wherever it is stored; and the tensors and datasets made from one. */
#ifndef WICK_TRAIN_DATA_ROWS_H
#define WICK_TRAIN_DATA_ROWS_H

#include <wick/data.h>

/* Each kind's struct starts with this one. An array of rank 0 counts as one row. */
typedef struct wki_rows wki_rows;
struct wki_rows {
    wk_ints shape;
    wk_dtype dtype;
    const char *name; /* for messages: a path, or a name in a file; NULL for a tensor */
    /* Any thread may call these two. `check`, unless NULL, comes before each batch. `read` is given at least one
     * element to read, and writes them in row-major order. */
    wk_status (*check)(const wki_rows *self);
    wk_status (*read)(const wki_rows *self, int64_t first, int64_t count, void *out);
    void (*free)(wki_rows *self);
};

/* Both take the rows over, even on failure, and fail if an error is pending. `targets` may be NULL. */
wk_tensor *wki_rows_to_tensor(wki_rows *rows);
wk_dataset *wki_rows_to_dataset(wki_rows *inputs, wki_rows *targets);

/* The shape of one row. */
wk_ints wki_row_shape(const wki_rows *rows);

#endif
