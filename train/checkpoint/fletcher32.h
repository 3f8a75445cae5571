/* The checksum of HDF5's fletcher32 filter, over bytes that may come in parts. HDF5's own loop is several times slower
 * than reading the file, and a load sums everything twice. */
#ifndef WICK_TRAIN_CHECKPOINT_FLETCHER32_H
#define WICK_TRAIN_CHECKPOINT_FLETCHER32_H

#include <wick/base.h>

/* It starts as all zeros. */
typedef struct {
    uint32_t sum, sum_of_sums;
    unsigned char odd_byte;
    bool has_odd_byte;
} wki_fletcher32;

void wki_fletcher32_add(wki_fletcher32 *state, const void *data, size_t size);
uint32_t wki_fletcher32_end(wki_fletcher32 state);

uint32_t wki_fletcher32_of(const void *data, size_t size);

#endif
