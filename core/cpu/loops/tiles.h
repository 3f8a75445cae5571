/* How the loops that multiply matrices cut them into tiles, which fit the registers, and panels, which fit a cache. */
#ifndef WICK_CORE_CPU_LOOPS_TILES_H
#define WICK_CORE_CPU_LOOPS_TILES_H

#include "core/cpu/loops/vector.h"

enum {
    TILE_COLUMNS = TILE_VECTORS * LANES,
    /* A panel takes up to 20 KiB of a first-level cache of 32. */
    MAX_DEPTH = (20 << 10) / (TILE_VECTORS * sizeof(vector))
};

/* The length of the fewest equal parts that are no longer than `limit`, on a multiple of `unit`. */
WKI_INLINE int64_t even_part(int64_t length, int64_t limit, int64_t unit) {
    return length <= limit ? length : wki_round_up(wki_divide_up(length, wki_divide_up(length, limit)), unit);
}

#endif
