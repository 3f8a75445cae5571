/* The one strided iterator. A stream shows an array of any strides and dtype as a flat sequence of values of a compute
 * type, with its dimensions in an order that the kernel chooses. Streams with the same shape and order line up position
 * by position. A range that lies in memory just as the loops want it is used in place; any other passes through a
 * buffer. */
#ifndef WICK_CORE_CPU_STREAM_H
#define WICK_CORE_CPU_STREAM_H

#include "core/cpu/kernels.h"

/* Dimensions, the one that varies fastest first. Sets of dimensions are bit masks. */
typedef struct {
    int count;
    int dims[WK_MAX_RANK];
} wki_order;

#define WKI_ALL_DIMS (~0U)

/* These append the dimensions of `array` that are in `dims`, leaving out those of size 1. */
void wki_order_row_major(wki_order *order, const wki_array *array, unsigned dims);
/* As the elements lie in memory, with broadcast dimensions last. */
void wki_order_by_stride(wki_order *order, const wki_array *array, unsigned dims);

typedef struct {
    char *data;
    const wki_loops *loops; /* of the compute type */
    wk_dtype dtype;
    int64_t element_size;
    bool is_dense; /* all of it can be used in place */
    /* Neighbouring dimensions are merged where one stride serves both. There is at least one. */
    int rank;
    int64_t sizes[WK_MAX_RANK], strides[WK_MAX_RANK];
} wki_stream;

/* `array` broadcasts to the sizes of `shape`, whose dimensions `order` lists. */
void wki_stream_open(wki_stream *stream, const wki_array *array, const wki_array *shape, const wki_order *order,
                     const wki_loops *loops);

/* All of an array, in row-major order. */
void wki_stream_open_row_major(wki_stream *stream, const wki_array *array, const wki_loops *loops);

/* Whether the array is contiguous in row-major order and of the loops' own type, so that it needs no stream. */
static inline bool wki_array_is_plain(const wki_array *array, const wki_loops *loops) {
    int64_t expected = 1;
    for (int d = array->rank - 1; d >= 0; d--) {
        if (array->strides[d] != expected && array->sizes[d] != 1) {
            return false;
        }
        expected *= array->sizes[d];
    }
    return array->dtype == loops->dtype;
}

/* The element at a position. It starts a run of *run elements that lie strides[0] apart. */
char *wki_stream_locate(const wki_stream *stream, int64_t position, int64_t *run);

/* The values at `count` positions, at least one: in place, or converted into `buffer`. */
void *wki_stream_read(const wki_stream *stream, int64_t position, int64_t count, void *buffer);

/* Where to put values for these positions, in place or in `buffer`, before passing them to wki_stream_write. */
void *wki_stream_target(const wki_stream *stream, int64_t position, int64_t count, void *buffer);
void wki_stream_write(const wki_stream *stream, int64_t position, int64_t count, const void *values);

/* Always into `values`. */
void wki_stream_load(const wki_stream *stream, int64_t position, int64_t count, void *values);

/* All of an array in row-major order, to and from values of the compute dtype. */
void wki_array_load(const wki_array *array, wk_dtype compute, void *values);
void wki_array_store(const wki_array *array, wk_dtype compute, const void *values);

#endif
