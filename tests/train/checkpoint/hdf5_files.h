/* HDF5 files written through HDF5 itself, with its defaults, as h5py writes them. */
#ifndef WICK_TESTS_TRAIN_CHECKPOINT_HDF5_FILES_H
#define WICK_TESTS_TRAIN_CHECKPOINT_HDF5_FILES_H

#include <hdf5.h>

#include "tests/train/checkpoint/files.h"

#define FOREIGN "foreign.h5"

/* Replaces FOREIGN. Closing it closes all that is open in it. */
hid_t create_foreign(void);

/* A dataset creation list for chunks of that shape. */
hid_t chunks_of(wk_ints chunk);

/* Adds a dataset, filled with `data` of `data_type` unless that is NULL, and returns it. */
hid_t add_dataset(hid_t file, const char *name, hid_t type, wk_ints shape, hid_t creation, hid_t data_type,
                  const void *data);

/* Replaces FOREIGN by a file whose one dataset, "t", has the values of a contiguous float64 tensor. */
void write_foreign(hid_t type, hid_t creation, const wk_tensor *values);

#endif
