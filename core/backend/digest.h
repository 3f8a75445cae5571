/* The terms of an array's hash. Their sum wraps around, so they can be added in any order. */
#ifndef WICK_CORE_BACKEND_DIGEST_H
#define WICK_CORE_BACKEND_DIGEST_H

#include "core/backend/scalars.h"

/* One word's share of the sum. Each step is invertible, so a change to one word always shows. */
WKI_INLINE uint64_t wki_digest_share(uint64_t word, uint64_t position) {
    uint64_t x = (word ^ (position * 0x9E3779B97F4A7C15U)) * 0xD6E8FEB86659FD93U;
    return (x ^ (x >> 32)) * 0xD6E8FEB86659FD93U;
}

#endif
