/* Strided elements as a value, and the walk that cuts a shape into pieces. State moves a piece at a time, so that a
 * save or a load needs no second copy of it. */
#ifndef WICK_CORE_STATE_REGION_H
#define WICK_CORE_STATE_REGION_H

#include <wick/error.h>

/* Large enough to hide a system call, small enough to stay in the cache between a read and its checksum. */
enum { WKI_PIECE_BYTES = 1 << 20 };

typedef struct {
    void *data;
    wk_ints shape, strides;
    wk_dtype dtype;
    wk_device device;
} wki_region;

/* A box inside a shape. */
typedef struct {
    wk_ints start, shape;
} wki_block;

/* The product of the sizes, or -1 if one is negative or their bytes could overflow. */
int64_t wki_shape_count(wk_ints shape);
bool wki_ints_equal(wk_ints a, wk_ints b);

wki_region wki_region_of(const wk_tensor *t);
/* Row-major elements in host memory. */
wki_region wki_host_region(void *data, wk_ints shape, wk_dtype dtype);
wki_region wki_region_block(wki_region region, wki_block block);
/* The box that two have in common, counted from the start of `a`; false if there is none. */
bool wki_block_overlap(wki_block *common, wki_block a, wki_block b);
bool wki_same_region(const wki_region *a, const wki_region *b);

/* out = in, converted, for equal shapes that do not overlap. Within one device it needs no memory, and
 * across two, that of a piece. */
wk_status wki_region_copy(wki_region out, wki_region in);

/* The shape of pieces that are each one run in row-major order, of at most WKI_PIECE_BYTES, and that cover `shape` with
 * little overhang. */
wk_ints wki_piece_shape(wk_ints shape, size_t element_bytes);

/* The row-major position of a block's first element. */
int64_t wki_block_position(wki_block block, wk_ints shape);

/* Visits the pieces of a shape in row-major order, cut off at its edges:
 *     for (wki_walk walk = wki_walk_begin(shape, piece); wki_walk_next(&walk);) { ... walk.block ... } */
typedef struct {
    wki_block block;
    wk_ints shape, piece;
    bool started;
} wki_walk;
wki_walk wki_walk_begin(wk_ints shape, wk_ints piece);
bool wki_walk_next(wki_walk *walk);

#endif
