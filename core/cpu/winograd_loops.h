/* The vector loops of Winograd's method (correlation/winograd.c), for float32 alone. */
#ifndef WICK_CORE_CPU_WINOGRAD_LOOPS_H
#define WICK_CORE_CPU_WINOGRAD_LOOPS_H

#include "core/cpu/lookahead.h"

enum {
    /* A tile is 2 x 2 outputs, whose 3 x 3 taps meet 4 x 4 inputs. Each of the three transforms into 16 planes. */
    WKI_TILE_OUTPUTS = 2,
    WKI_TILE_TAPS = 3,
    WKI_TILE_INPUTS = 4,
    WKI_PLANES = WKI_TILE_INPUTS * WKI_TILE_INPUTS,
    /* A plane of the input is [tiles, channels], stored in squares of this side so that either can be a product's rows
     * at offsets which the compiler knows. */
    WKI_SQUARE = 16
};

/* Where a tile's pixels lie along one axis. */
typedef struct {
    int64_t in[WKI_TILE_INPUTS], out[WKI_TILE_OUTPUTS];
} wki_tile_side;

/* Pixel (i, j) lies at rows[i] + columns[j] in its image, and is padding if that is negative. */
typedef struct {
    int64_t in_image, out_image;
    const wki_tile_side *rows, *columns;
} wki_tile;

/* A block of tiles and a panel. Planes are in whole squares and vectors, with zeros for what is missing. */
typedef struct {
    const wki_tile *tiles; /* in whole squares too */
    int64_t count, channels, columns;
    float *inputs;  /* [planes][tiles, channels], `in_plane` values apart */
    float *outputs; /* [planes][tiles][columns], `out_plane` values apart */
    float *weights; /* [planes][channels][columns] */
    int64_t in_plane, out_plane;
    wki_lookahead *ahead;
} wki_tile_block;

/* Those that return a bool say whether all that they made is finite. */
typedef struct {
    void (*transform_input)(const wki_tile_block *block, const float *in);
    bool (*fill_output)(const wki_tile_block *block, float *out, const float *bias);
    void (*add_to_weights)(const wki_tile_block *block, const float *out, bool is_first);
    /* Between `weights` and taps [channels][3][3][columns], for `count` channels from `first` on. */
    void (*transform_weights)(const wki_tile_block *block, const float *taps, int64_t first, int64_t count, bool flip);
    bool (*recover_weights)(const wki_tile_block *block, float *taps, int64_t first, int64_t count);
} wki_winograd_loops;
WKI_DECLARE_LOOPS(winograd)

#endif
