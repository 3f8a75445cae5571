/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits as a pure function of a key and a counter. */
#ifndef WICK_CORE_BACKEND_PHILOX_H
#define WICK_CORE_BACKEND_PHILOX_H

#include "core/backend/scalars.h"

#define WKI_PHILOX_ROUNDS 10
#define WKI_PHILOX_MULTIPLIER_0 0xD2511F53U
#define WKI_PHILOX_MULTIPLIER_1 0xCD9E8D57U
#define WKI_PHILOX_KEY_STEP_0 0x9E3779B9U
#define WKI_PHILOX_KEY_STEP_1 0xBB67AE85U

typedef struct {
    uint32_t word[4];
} wki_philox_block;

/* The key is `seed`; the counter's low half is `index` and its high half is `offset`. */
WKI_INLINE wki_philox_block wki_philox(uint64_t seed, uint64_t offset, uint64_t index) {
    uint32_t key0 = (uint32_t)seed;
    uint32_t key1 = (uint32_t)(seed >> 32);
    wki_philox_block c = {{(uint32_t)index, (uint32_t)(index >> 32), (uint32_t)offset, (uint32_t)(offset >> 32)}};
    for (int round = 0; round < WKI_PHILOX_ROUNDS; round++) {
        uint64_t product0 = (uint64_t)WKI_PHILOX_MULTIPLIER_0 * c.word[0];
        uint64_t product1 = (uint64_t)WKI_PHILOX_MULTIPLIER_1 * c.word[2];
        c.word[0] = (uint32_t)(product1 >> 32) ^ c.word[1] ^ key0;
        c.word[1] = (uint32_t)product1;
        c.word[2] = (uint32_t)(product0 >> 32) ^ c.word[3] ^ key1;
        c.word[3] = (uint32_t)product0;
        key0 += WKI_PHILOX_KEY_STEP_0;
        key1 += WKI_PHILOX_KEY_STEP_1;
    }
    return c;
}

#endif
