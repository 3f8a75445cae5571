/* Asking for the memory that a loop will need next, a little at a time, while it is busy multiplying.
 *
 * A kernel that copies a block and then multiplies it would otherwise wait for memory and compute in turns. */
#ifndef WICK_CORE_CPU_LOOKAHEAD_H
#define WICK_CORE_CPU_LOOKAHEAD_H

#include "core/cpu/kernels.h"
#include "core/runtime/allocator.h"

/* Bytes `next` to `end` of an array, at a pace of so many for each multiply-add of vectors. */
typedef struct {
    const char *data;
    int64_t next, end;
    float pace;
} wki_stretch;

typedef struct {
    wki_stretch in, out;
} wki_lookahead;

static inline void wki_fetch_stretch(wki_stretch *s, int64_t multiply_adds) {
    const int64_t stop = wki_min(s->end, s->next + 1 + (int64_t)(s->pace * (float)multiply_adds));
    int64_t next = s->next;
    for (; next < stop; next += WKI_ALIGNMENT) {
        __builtin_prefetch(s->data + next, 0, 2);
    }
    s->next = next;
}

static inline void wki_look_ahead(wki_lookahead *ahead, int64_t multiply_adds) {
    wki_fetch_stretch(&ahead->in, multiply_adds);
    wki_fetch_stretch(&ahead->out, multiply_adds);
}

#endif
