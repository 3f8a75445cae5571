/* A zlib stream that takes its memory from Wick's allocator. Only with WICK_WITH_ZLIB. */
#ifndef WICK_TRAIN_CHECKPOINT_ZLIB_STREAM_H
#define WICK_TRAIN_CHECKPOINT_ZLIB_STREAM_H

#include <zlib.h>

#include "core/runtime/allocator.h"

static inline void *wki_zlib_allocate(void *user, unsigned count, unsigned size) {
    (void)user;
    return wki_alloc_array(count, size);
}

static inline void wki_zlib_free(void *user, void *block) {
    (void)user;
    wki_free(block);
}

static inline z_stream wki_zlib_stream(void) {
    return (z_stream){.zalloc = wki_zlib_allocate, .zfree = wki_zlib_free};
}

#endif
