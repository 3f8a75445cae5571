/* An HDF5 file driver over one open descriptor.
 *
 * HDF5 never learns a path through it, so it can open no other file, takes no lock, and cannot confuse the file with
 * one that the host program has open. Nor does it learn of a failed write: HDF5 1.10 cannot close a file after one,
 * and then crashes when the program exits. The driver notes the failure for its owner instead. */
#ifndef WICK_TRAIN_CHECKPOINT_HDF5_DRIVER_H
#define WICK_TRAIN_CHECKPOINT_HDF5_DRIVER_H

#include <hdf5.h>

#include "train/checkpoint/input.h"

typedef struct {
    int descriptor;
    uint64_t size;
    int error;                   /* the errno of the first failure, or 0 */
    struct wki_unwritten *first; /* metadata that could not be written, for HDF5 to read back */
    struct wki_unwritten *last;
    hid_t driver;
    wki_input *input;        /* NULL while writing */
    wki_input_buffer header; /* the object header that was checked last */
    uint64_t header_begin, header_end;
    bool met_bad_header;
} wki_hdf5_channel;

/* Sets a file access list to use the channel, which must stay in place until it is detached. */
herr_t wki_hdf5_attach(wki_hdf5_channel *channel, hid_t access_list);
/* After the file is closed. */
void wki_hdf5_detach(wki_hdf5_channel *channel);

#endif
