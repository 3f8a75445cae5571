/* Regions, blocks and the walk over a shape's pieces. */
#include "core/state/region.h"

#include <string.h>
#include <wick/device.h>
#include <wick/scope.h>
#include <wick/tensor.h>
#include <wick/views.h>

#include "core/tensor/access.h"
#include "core/tensor/dtype.h"

enum {
    WIDEST_ELEMENT = 16, /* a long double in a file */
    OVERHANG_SHARE = 64  /* HDF5 stores a chunk's overhang, so it is held to this fraction of the data */
};

int64_t wki_shape_count(wk_ints shape) {
    int64_t count = 1;
    bool empty = false;
    for (int d = 0; d < shape.n; d++) {
        if (shape.v[d] == 0) {
            empty = true;
        } else if (shape.v[d] < 0 || shape.v[d] > INT64_MAX / WIDEST_ELEMENT / count) {
            return -1;
        } else {
            count *= shape.v[d];
        }
    }
    return empty ? 0 : count;
}

bool wki_ints_equal(wk_ints a, wk_ints b) {
    return a.n == b.n && memcmp(a.v, b.v, (size_t)a.n * sizeof a.v[0]) == 0;
}

wki_region wki_region_of(const wk_tensor *t) {
    return (wki_region){wki_array_of(t).data, wk_shape(t), wk_strides(t), wk_dtype_of(t), wk_device_of(t)};
}

wki_region wki_host_region(void *data, wk_ints shape, wk_dtype dtype) {
    wki_region region = {data, shape, shape, dtype, WK_CPU};
    int64_t stride = 1;
    for (int d = shape.n - 1; d >= 0; d--) {
        region.strides.v[d] = stride;
        stride *= shape.v[d];
    }
    return region;
}

wki_region wki_region_block(wki_region region, wki_block block) {
    int64_t offset = 0;
    for (int d = 0; d < block.start.n; d++) {
        offset += block.start.v[d] * region.strides.v[d];
    }
    region.data = (char *)region.data + offset * (int64_t)wk_dtype_size(region.dtype);
    region.shape = block.shape;
    return region;
}

bool wki_block_overlap(wki_block *common, wki_block a, wki_block b) {
    *common = a;
    for (int d = 0; d < a.shape.n; d++) {
        int64_t begin = b.start.v[d] - a.start.v[d];
        int64_t end = begin + b.shape.v[d];
        common->start.v[d] = begin > 0 ? begin : 0;
        common->shape.v[d] = (end < a.shape.v[d] ? end : a.shape.v[d]) - common->start.v[d];
        if (common->shape.v[d] <= 0) {
            return false;
        }
    }
    return true;
}

bool wki_same_region(const wki_region *a, const wki_region *b) {
    bool same = a->data == b->data && a->dtype == b->dtype && wk_device_equal(a->device, b->device) &&
                wki_ints_equal(a->shape, b->shape);
    for (int d = 0; same && d < a->shape.n; d++) {
        same = a->shape.v[d] == 1 || a->strides.v[d] == b->strides.v[d];
    }
    return same;
}

static wk_tensor *wrap(wki_region region) {
    return wk_from_blob(region.data, region.shape, region.strides, region.dtype, region.device, NULL, NULL);
}

static wki_array as_array(const wki_region *region) {
    return (wki_array){region->data, region->shape.v, region->strides.v, region->shape.n, region->dtype, false};
}

static bool is_row_major(const wki_region *region) {
    wki_region plain = wki_host_region(region->data, region->shape, region->dtype);
    plain.device = region->device;
    return wki_same_region(region, &plain);
}

/* The usual case. It stays on one thread: a piece is in this core's cache, and too small to wait for another. */
static wk_status copy_bytes(const wki_region *out, const wki_region *in) {
    bool uploads = in->device.type == WK_DEVICE_CPU;
    const wki_backend *backend = wki_backend_for(uploads ? out->device : in->device);
    size_t bytes = (size_t)wki_shape_count(in->shape) * wk_dtype_size(in->dtype);
    if (!backend || bytes == 0) {
        return wk_error();
    }
    return (uploads ? backend->upload : backend->download)(out->data, in->data, bytes);
}

/* A copy between devices makes a dense one on the way, so it goes a piece at a time. */
static wk_status copy_across(wki_region out, wki_region in) {
    wk_ints piece = wki_piece_shape(in.shape, wk_dtype_size(in.dtype));
    for (wki_walk walk = wki_walk_begin(in.shape, piece); !wk_error() && wki_walk_next(&walk);) {
        wk_scope scope = wk_scope_begin();
        wk_copy_(wrap(wki_region_block(out, walk.block)), wrap(wki_region_block(in, walk.block)));
        wk_scope_end(scope, NULL);
    }
    return wk_error();
}

wk_status wki_region_copy(wki_region out, wki_region in) {
    bool has_host_side = in.device.type == WK_DEVICE_CPU || out.device.type == WK_DEVICE_CPU;
    if (has_host_side && in.dtype == out.dtype && is_row_major(&in) && is_row_major(&out)) {
        return copy_bytes(&out, &in);
    }
    if (!wk_device_equal(out.device, in.device)) {
        return copy_across(out, in);
    }
    const wki_backend *backend = wki_backend_for(out.device);
    if (!backend) {
        return wk_error();
    }
    wki_map_job job = {.out = as_array(&out), .in = {as_array(&in)}, .compute = wki_compute_dtype(in.dtype)};
    return backend->map(WKI_FORMULA_COPY, 0, &job, 1);
}

/* A length of at most `most` whose multiples pass `size` by little. A length of 1 always does. */
static int64_t even_length(int64_t size, int64_t most) {
    int64_t parts = (size + most - 1) / most;
    int64_t length = (size + parts - 1) / parts;
    while ((length - size % length) % length > size / OVERHANG_SHARE) {
        length--;
    }
    return length;
}

wk_ints wki_piece_shape(wk_ints shape, size_t element_bytes) {
    wk_ints piece = shape;
    int64_t room = WKI_PIECE_BYTES / (int64_t)element_bytes;
    for (int d = shape.n - 1; d >= 0; d--) {
        if (shape.v[d] > room) {
            piece.v[d] = even_length(shape.v[d], room);
            room = 1;
        } else if (shape.v[d] > 0) {
            room /= shape.v[d];
        }
    }
    return piece;
}

int64_t wki_block_position(wki_block block, wk_ints shape) {
    int64_t position = 0;
    for (int d = 0; d < shape.n; d++) {
        position = position * shape.v[d] + block.start.v[d];
    }
    return position;
}

wki_walk wki_walk_begin(wk_ints shape, wk_ints piece) {
    return (wki_walk){.block = {.start = {.n = shape.n}, .shape = shape}, .shape = shape, .piece = piece};
}

static bool advance(wki_walk *walk) {
    for (int d = walk->shape.n - 1; d >= 0; d--) {
        walk->block.start.v[d] += walk->piece.v[d];
        if (walk->block.start.v[d] < walk->shape.v[d]) {
            return true;
        }
        walk->block.start.v[d] = 0;
    }
    return false;
}

bool wki_walk_next(wki_walk *walk) {
    if (walk->started ? !advance(walk) : wki_shape_count(walk->shape) == 0) {
        return false;
    }
    walk->started = true;
    for (int d = 0; d < walk->shape.n; d++) {
        int64_t left = walk->shape.v[d] - walk->block.start.v[d];
        walk->block.shape.v[d] = left < walk->piece.v[d] ? left : walk->piece.v[d];
    }
    return true;
}
