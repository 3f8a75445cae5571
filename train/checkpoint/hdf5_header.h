/* Checking an object header before HDF5 sees it. HDF5 1.10 leaks a header whose checksum fails, and for that prints
 * "infinite loop closing library" when the host program exits. */
#ifndef WICK_TRAIN_CHECKPOINT_HDF5_HEADER_H
#define WICK_TRAIN_CHECKPOINT_HDF5_HEADER_H

#include <wick/base.h>

/* The size, with its checksum, of the header that begins with these bytes; 0 if they do not begin one that has a
 * checksum. A size that overflows comes out as UINT64_MAX. */
uint64_t wki_hdf5_header_size(const unsigned char *start, size_t count);

bool wki_hdf5_header_is_whole(const unsigned char *header, size_t size);

#endif
