/* Streams: ordering and merging dimensions, and moving values between arrays and buffers. */
#include "core/cpu/stream.h"

void wki_order_row_major(wki_order *order, const wki_array *array, unsigned dims) {
    for (int d = array->rank - 1; d >= 0; d--) {
        if ((dims >> d & 1) != 0 && array->sizes[d] != 1) {
            order->dims[order->count++] = d;
        }
    }
}

/* A stride of 0 wraps around to the largest key. */
static uint64_t stride_key(const wki_array *array, int dim) {
    return (uint64_t)array->strides[dim] - 1;
}

void wki_order_by_stride(wki_order *order, const wki_array *array, unsigned dims) {
    int first = order->count;
    wki_order_row_major(order, array, dims);
    for (int i = first + 1; i < order->count; i++) {
        int dim = order->dims[i];
        int at = i;
        for (; at > first && stride_key(array, order->dims[at - 1]) > stride_key(array, dim); at--) {
            order->dims[at] = order->dims[at - 1];
        }
        order->dims[at] = dim;
    }
}

void wki_stream_open(wki_stream *stream, const wki_array *array, const wki_array *shape, const wki_order *order,
                     const wki_loops *loops) {
    stream->data = array->data;
    stream->loops = loops;
    stream->dtype = array->dtype;
    stream->element_size = array->dtype == loops->dtype ? loops->size : (int64_t)wk_dtype_size(array->dtype);
    stream->sizes[0] = stream->strides[0] = 1;
    int rank = 0;
    for (int i = 0; i < order->count; i++) {
        int64_t size = shape->sizes[order->dims[i]];
        if (size <= 1) {
            continue;
        }
        int own = order->dims[i] - (shape->rank - array->rank);
        int64_t stride = own < 0 || array->sizes[own] == 1 ? 0 : array->strides[own];
        if (rank > 0 && stride == stream->strides[rank - 1] * stream->sizes[rank - 1]) {
            stream->sizes[rank - 1] *= size;
        } else {
            stream->sizes[rank] = size;
            stream->strides[rank++] = stride;
        }
    }
    stream->rank = rank > 0 ? rank : 1;
    stream->is_dense = stream->rank == 1 && stream->strides[0] == 1 && array->dtype == loops->dtype;
}

void wki_stream_open_row_major(wki_stream *stream, const wki_array *array, const wki_loops *loops) {
    wki_order order = {0};
    wki_order_row_major(&order, array, WKI_ALL_DIMS);
    wki_stream_open(stream, array, array, &order, loops);
}

/* A place in a stream, from which the next run is found without a division. */
typedef struct {
    int64_t index[WK_MAX_RANK];
    int64_t offset;
} cursor;

static inline void seek(cursor *at, const wki_stream *stream, int64_t position) {
    int last = stream->rank - 1;
    at->index[0] = 0;
    at->offset = 0;
    for (int d = 0; d < last; d++) {
        at->index[d] = position % stream->sizes[d];
        at->offset += at->index[d] * stream->strides[d];
        position /= stream->sizes[d];
    }
    at->index[last] = position;
    at->offset += position * stream->strides[last];
}

static inline void next_run(cursor *at, const wki_stream *stream) {
    for (int d = 0; d + 1 < stream->rank; d++) {
        at->offset += stream->strides[d + 1] - at->index[d] * stream->strides[d];
        at->index[d] = 0;
        if (++at->index[d + 1] < stream->sizes[d + 1]) {
            return;
        }
    }
}

char *wki_stream_locate(const wki_stream *stream, int64_t position, int64_t *run) {
    cursor at;
    seek(&at, stream, position);
    *run = stream->sizes[0] - at.index[0];
    return stream->data + at.offset * stream->element_size;
}

void *wki_stream_target(const wki_stream *stream, int64_t position, int64_t count, void *buffer) {
    if (stream->is_dense) {
        return stream->data + position * stream->element_size;
    }
    if (stream->dtype != stream->loops->dtype || stream->strides[0] != 1 || stream->sizes[0] < count) {
        return buffer;
    }
    int64_t run;
    char *first = wki_stream_locate(stream, position, &run);
    return run >= count ? first : buffer;
}

static inline void transfer(const wki_stream *stream, int64_t position, int64_t count, char *values, bool storing) {
    cursor at;
    for (seek(&at, stream, position); count > 0; next_run(&at, stream)) {
        int64_t run = wki_min(count, stream->sizes[0] - at.index[0]);
        char *elements = stream->data + at.offset * stream->element_size;
        if (!storing) {
            stream->loops->load(values, elements, stream->dtype, stream->strides[0], run);
        } else if (elements != values) {
            stream->loops->store(elements, stream->dtype, stream->strides[0], values, run);
        }
        values += run * stream->loops->size;
        count -= run;
    }
}

void wki_stream_load(const wki_stream *stream, int64_t position, int64_t count, void *values) {
    transfer(stream, position, count, values, false);
}

void *wki_stream_read(const wki_stream *stream, int64_t position, int64_t count, void *buffer) {
    void *values = wki_stream_target(stream, position, count, buffer);
    if (values == buffer) {
        wki_stream_load(stream, position, count, buffer);
    }
    return values;
}

void wki_stream_write(const wki_stream *stream, int64_t position, int64_t count, const void *values) {
    transfer(stream, position, count, (char *)values, true);
}

/* Elements that lie evenly spaced along one dimension, as those of most such arrays do, take less time to move than a
 * stream does to open. Returns how many they are, or 0 for any other array. */
static inline int64_t as_one_run(const wki_array *array, int64_t *stride) {
    int64_t count = 1;
    *stride = 1;
    for (int d = 0; d < array->rank; d++) {
        if (array->sizes[d] != 1) {
            count = count == 1 ? array->sizes[d] : 0;
            *stride = array->strides[d];
        }
    }
    return count;
}

void wki_array_load(const wki_array *array, wk_dtype compute, void *values) {
    int64_t stride;
    int64_t count = as_one_run(array, &stride);
    if (count > 0) {
        wki_loops_for[compute]->load(values, array->data, array->dtype, stride, count);
        return;
    }
    wki_stream stream;
    wki_stream_open_row_major(&stream, array, wki_loops_for[compute]);
    wki_stream_load(&stream, 0, wki_array_numel(array), values);
}

void wki_array_store(const wki_array *array, wk_dtype compute, const void *values) {
    int64_t stride;
    int64_t count = as_one_run(array, &stride);
    if (count > 0) {
        if (array->data != values) {
            wki_loops_for[compute]->store(array->data, array->dtype, stride, values, count);
        }
        return;
    }
    wki_stream stream;
    wki_stream_open_row_major(&stream, array, wki_loops_for[compute]);
    wki_stream_write(&stream, 0, wki_array_numel(array), values);
}
