/* How Philox's bits become the elements of a draw, the same on every back end. */
#ifndef WICK_CORE_BACKEND_DISTRIBUTIONS_H
#define WICK_CORE_BACKEND_DISTRIBUTIONS_H

#include "core/backend/backend.h"
#include "core/backend/philox.h"
#include "core/backend/scalars.h"

/* The low (0) or high (1) 64 bits. */
WKI_INLINE uint64_t wki_philox_half(wki_philox_block block, size_t half) {
    return (uint64_t)block.word[2 * half + 1] << 32 | block.word[2 * half];
}

/* One of 2^52 evenly spaced values strictly between 0 and 1. */
WKI_INLINE double wki_unit_interval(uint64_t bits) {
    return ((double)(int64_t)(bits >> 12) + 0.5) * 0x1p-52;
}

/* Elements 2 * index and 2 * index + 1 of any kind of draw but WKI_RANDOM_INTEGER, before rounding to a dtype. */
WKI_INLINE void wki_draw_pair(const wki_random_args *args, uint64_t index, double pair[2]) {
    wki_philox_block block = wki_philox(args->draw.seed, args->draw.offset, index);
    double u[2] = {wki_unit_interval(wki_philox_half(block, 0)), wki_unit_interval(wki_philox_half(block, 1))};
    if (args->kind == WKI_RANDOM_NORMAL) {
        /* Box and Muller's transform. */
        double radius = args->b * sqrt(-2 * log(u[0]));
        pair[0] = args->a + radius * cos(2 * M_PI * u[1]);
        pair[1] = args->a + radius * sin(2 * M_PI * u[1]);
        return;
    }
    for (int i = 0; i < 2; i++) {
        if (args->kind == WKI_RANDOM_UNIFORM) {
            pair[i] = args->a * (1 - u[i]) + args->b * u[i]; /* b - a could overflow */
        } else if (args->kind == WKI_RANDOM_EXPONENTIAL) {
            pair[i] = -log(u[i]) / args->a;
        } else {
            pair[i] = u[i] < args->a ? 1 : 0;
        }
    }
}

/* Element `index` of a WKI_RANDOM_INTEGER draw. It scales all 128 bits of a block to the range, which leaves a bias
 * below 2^-64 however wide the range is. */
WKI_INLINE int64_t wki_draw_integer(const wki_random_args *args, uint64_t index) {
    wki_philox_block block = wki_philox(args->draw.seed, args->draw.offset, index);
    __uint128_t range = (uint64_t)args->high - (uint64_t)args->low;
    __uint128_t scaled = range * wki_philox_half(block, 1) + (range * wki_philox_half(block, 0) >> 64);
    return (int64_t)((uint64_t)args->low + (uint64_t)(scaled >> 64));
}

#endif
