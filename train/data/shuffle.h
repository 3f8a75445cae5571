/* A random order that takes no memory: any place in it is a pure function of the seed. */
#ifndef WICK_TRAIN_DATA_SHUFFLE_H
#define WICK_TRAIN_DATA_SHUFFLE_H

#include <stdint.h>

enum { WKI_SHUFFLE_ROUNDS = 12 }; /* Feistel networks over a few bits need more rounds than wide ones */

typedef struct {
    uint64_t length;
    int low_bits, high_bits;
    uint64_t keys[WKI_SHUFFLE_ROUNDS];
} wki_shuffle;

/* One order of 0 to length - 1 for each seed and stream. */
wki_shuffle wki_shuffle_new(int64_t length, uint64_t seed, uint64_t stream);
int64_t wki_shuffle_at(const wki_shuffle *shuffle, int64_t place);

#endif
