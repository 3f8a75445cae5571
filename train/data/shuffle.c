/* The order is a Feistel network, which permutes the numbers below a power of two. A result beyond the length is fed
 * through again until it fits ("cycle walking"), which permutes the numbers below the length. */
#include "train/data/shuffle.h"

#include "core/backend/philox.h"
#include "core/runtime/hash.h"

enum { MIN_BITS = 6 }; /* a narrower network favours some orders */

/* Keeps these keys apart from the draws of a generator with the same seed. */
static const uint64_t SHUFFLE_DOMAIN = 0x73687566666C6500U;

wki_shuffle wki_shuffle_new(int64_t length, uint64_t seed, uint64_t stream) {
    int bits = MIN_BITS;
    while ((uint64_t)1 << bits < (uint64_t)length) {
        bits++;
    }
    wki_shuffle shuffle = {.length = (uint64_t)length, .low_bits = bits / 2, .high_bits = bits - bits / 2};
    for (int round = 0; round < WKI_SHUFFLE_ROUNDS; round++) {
        wki_philox_block block = wki_philox(seed, stream, SHUFFLE_DOMAIN + (uint64_t)round);
        shuffle.keys[round] = (uint64_t)block.word[0] << 32 | block.word[1];
    }
    return shuffle;
}

int64_t wki_shuffle_at(const wki_shuffle *shuffle, int64_t place) {
    uint64_t low_mask = ((uint64_t)1 << shuffle->low_bits) - 1;
    uint64_t high_mask = ((uint64_t)1 << shuffle->high_bits) - 1;
    uint64_t value = (uint64_t)place;
    do {
        uint64_t low = value & low_mask;
        uint64_t high = value >> shuffle->low_bits;
        /* Adding, where the textbook has exclusive or, reaches the odd permutations too. */
        for (int round = 0; round < WKI_SHUFFLE_ROUNDS; round += 2) {
            low = (low + wki_mix_bits(high + shuffle->keys[round])) & low_mask;
            high = (high + wki_mix_bits(low + shuffle->keys[round + 1])) & high_mask;
        }
        value = high << shuffle->low_bits | low;
    } while (value >= shuffle->length);
    return (int64_t)value;
}
