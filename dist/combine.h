/* The arithmetic of a reduction over ranks, in the host's memory. */
#ifndef WICK_DIST_COMBINE_H
#define WICK_DIST_COMBINE_H

#include <wick/collectives.h>

/* Reduces two or more arrays of `count` elements, in order, into `to`, which may be one of them. */
void wki_combine(void *to, const void *const *from, int ranks, size_t count, wk_dtype dtype, wk_reduce_op op);

#endif
