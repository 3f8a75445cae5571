/* The sizes to which the caching allocators round, so that a freed block fits the next request of about its size. */
#ifndef WICK_CORE_BACKEND_SIZE_CLASSES_H
#define WICK_CORE_BACKEND_SIZE_CLASSES_H

#include <stddef.h>
#include <stdint.h>

enum {
    WKI_SMALL_STEP = 64,
    WKI_SMALL_LIMIT = 1024, /* up to here, a class for each small step */
    WKI_STEPS_LOG2 = 3,     /* above it, eight classes to a doubling: at most an eighth is wasted */
    WKI_CLASS_COUNT = WKI_SMALL_LIMIT / WKI_SMALL_STEP + (64 << WKI_STEPS_LOG2)
};
#define WKI_LARGEST_BLOCK (SIZE_MAX / 4)

/* Rounds *bytes, which is at most WKI_LARGEST_BLOCK, up to its class's size. */
static inline int wki_size_class_of(size_t *bytes) {
    size_t last = *bytes ? *bytes - 1 : 0;
    if (last < WKI_SMALL_LIMIT) {
        *bytes = (last / WKI_SMALL_STEP + 1) * WKI_SMALL_STEP;
        return (int)(last / WKI_SMALL_STEP);
    }
    int shift = 63 - __builtin_clzll(last) - WKI_STEPS_LOG2;
    *bytes = ((last >> shift) + 1) << shift;
    return WKI_SMALL_LIMIT / WKI_SMALL_STEP + (shift << WKI_STEPS_LOG2) +
           (int)((last >> shift) - (1U << WKI_STEPS_LOG2));
}

#endif
