/* A set of addresses whose largest size is known beforehand, for finding repeats in a list in linear time. */
#ifndef WICK_CORE_RUNTIME_POINTER_SET_H
#define WICK_CORE_RUNTIME_POINTER_SET_H

#include "core/runtime/allocator.h"

typedef struct {
    const void **slots; /* 2^bits of them, at most half in use; NULL if memory ran out */
    int bits;
} wki_pointer_set;

/* An empty set with room for `most` addresses. Free its slots with wki_free. */
static inline wki_pointer_set wki_pointer_set_make(size_t most) {
    int bits = 1;
    while (bits < 62 && ((size_t)1 << (bits - 1)) < most) {
        bits++;
    }
    return (wki_pointer_set){wki_alloc_zeroed((size_t)1 << bits, sizeof(void *)), bits};
}

/* Returns whether `address`, which is not NULL, is new. */
static inline bool wki_pointer_set_insert(wki_pointer_set set, const void *address) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15U; /* carries every bit of an aligned address to the top */
    size_t slot = (size_t)(((uintptr_t)address * golden_ratio) >> (64 - set.bits));
    for (; set.slots[slot]; slot = (slot + 1) & (((size_t)1 << set.bits) - 1)) {
        if (set.slots[slot] == address) {
            return false;
        }
    }
    set.slots[slot] = address;
    return true;
}

#endif
