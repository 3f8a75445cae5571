/* Arrays whose elements lie at fixed strides in a file or a tensor, which is all that IDX, .npy and token files are
 * after their headers. */
#ifndef WICK_TRAIN_DATA_ARRAY_H
#define WICK_TRAIN_DATA_ARRAY_H

#include "train/checkpoint/number_types.h"
#include "train/data/file.h"
#include "train/data/rows.h"

typedef struct {
    const wki_number_type *type;
    bool big_endian;
    wk_ints shape;
    size_t offset; /* of the first element, in bytes */
    bool column_major;
} wki_layout;

/* A format is a function that reads a header, or raises an error. */
typedef wk_status (*wki_header_fn)(const wki_data_file *source, wki_layout *layout);

/* Token files may be .npy too. */
wk_status wki_npy_header(const wki_data_file *source, wki_layout *layout);
bool wki_is_npy(const wki_data_file *source);

/* The type that NumPy spells as "u1", "f4" and so on; NULL if there is none to read. */
const wki_number_type *wki_numpy_type(const char *name);

/* The array that fills the rest of the file. It takes the source over, even on failure, and fails if an error is
 * pending. */
wki_rows *wki_array_in(wki_data_file *source, const wki_layout *layout);

/* A file's array, or the dataset in two files, for the public calls of each format. */
wk_tensor *wki_array_read(const char *path, wki_header_fn header);
wk_dataset *wki_array_dataset(const char *inputs_path, const char *targets_path, wki_header_fn header);

#endif
