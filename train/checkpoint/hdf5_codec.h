/* The parts of reading and writing a dataset that deal with its bytes. They run inside wki_hdf5_enter. */
#ifndef WICK_TRAIN_CHECKPOINT_HDF5_CODEC_H
#define WICK_TRAIN_CHECKPOINT_HDF5_CODEC_H

#include "train/checkpoint/hdf5_file.h"

/* A new HDF5 type, little-endian, for a number type; negative on failure. */
hid_t wki_hdf5_new_type(const wki_number_type *type);

/* Fills in what the dataset's type_id means. */
void wki_hdf5_classify(wki_hdf5_dataset *dataset);

/* Turns `count` stored elements into type->dtype, in place. */
wk_status wki_hdf5_convert(const wki_hdf5_dataset *dataset, void *data, size_t count);

/* Makes the buffers at least that large. */
wk_status wki_hdf5_reserve(wki_hdf5_dataset *dataset, uint64_t room);

/* Puts the chunk at `start` into the first buffer, with its filters undone, and with `room` bytes to convert it in. */
wk_status wki_hdf5_read_chunk(wki_hdf5_dataset *dataset, wk_ints start, uint64_t room);
void wki_hdf5_free_inflater(wki_hdf5_dataset *dataset);

typedef struct {
    hsize_t v[WK_MAX_RANK];
} wki_hdf5_sizes;

static inline wki_hdf5_sizes wki_hdf5_sizes_of(wk_ints ints) {
    wki_hdf5_sizes sizes = {{0}};
    for (int d = 0; d < ints.n; d++) {
        sizes.v[d] = (hsize_t)ints.v[d];
    }
    return sizes;
}

#endif
