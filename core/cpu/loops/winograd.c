/* Winograd's transforms, and the products between them.
 *
 * Along one axis, two outputs of inputs d and taps g are A (G g * B d), with * element by element and
 *
 *     B d = d0 - d2, d1 + d2, d2 - d1, d1 - d3
 *     G g = g0, (g0 + g1 + g2) / 2, (g0 - g1 + g2) / 2, g2
 *     A m = m0 + m1 + m2, m1 - m2 - m3
 *
 * and the gradient of the taps is G' (A' dy * B d), with ' for the transpose. A tile does each along both axes. */
#include "core/cpu/loops/lanewise.h"
#include "core/cpu/winograd_loops.h"

#if WKI_COMPUTE == WKI_COMPUTE_F32

enum {
    SIDE = WKI_TILE_INPUTS,
    SQUARE_VALUES = WKI_SQUARE * WKI_SQUARE,
    /* The sums of a product's tile. */
    SUMS = REGISTERS > 16 ? 16 : 12
};

/* Transforms along one axis, in place */

WKI_INLINE void input_forward(vector v[SIDE]) {
    vector d[] = {v[0], v[1], v[2], v[3]};
    v[0] = d[0] - d[2];
    v[1] = d[1] + d[2];
    v[2] = d[2] - d[1];
    v[3] = d[1] - d[3];
}

WKI_INLINE void taps_forward(vector v[SIDE]) {
    vector ends = (v[0] + v[2]) * 0.5F;
    vector middle = v[1] * 0.5F;
    v[3] = v[2];
    v[2] = ends - middle;
    v[1] = ends + middle;
}

WKI_INLINE void taps_backward(vector v[SIDE]) {
    vector ends = (v[1] + v[2]) * 0.5F;
    v[1] = (v[1] - v[2]) * 0.5F;
    v[0] = ends + v[0];
    v[2] = ends + v[3];
}

WKI_INLINE void output_forward(vector v[SIDE]) {
    v[0] = v[0] + v[1] + v[2];
    v[1] = v[1] - v[2] - v[3];
}

WKI_INLINE void output_backward(vector v[SIDE]) {
    v[3] = -v[1];
    v[2] = v[0] - v[1];
    v[1] = v[0] + v[1];
}

/* Along both axes. The compiler drops the rows and columns that a smaller operand or result leaves unused. */
WKI_INLINE void transform(void (*along)(vector v[SIDE]), vector tile[SIDE][SIDE]) {
    UNROLLED for (int i = 0; i < SIDE; i++) {
        along(tile[i]);
    }
    UNROLLED for (int j = 0; j < SIDE; j++) {
        vector column[] = {tile[0][j], tile[1][j], tile[2][j], tile[3][j]};
        along(column);
        UNROLLED for (int i = 0; i < SIDE; i++) {
            tile[i][j] = column[i];
        }
    }
}

/* Moving tiles */

WKI_INLINE void load_planes(vector tile[SIDE][SIDE], const float *values, int64_t plane) {
    UNROLLED for (int i = 0; i < WKI_PLANES; i++, values += plane) {
        tile[i / SIDE][i % SIDE] = vector_load(values);
    }
}

WKI_INLINE void store_planes(float *values, int64_t plane, vector tile[SIDE][SIDE]) {
    UNROLLED for (int i = 0; i < WKI_PLANES; i++, values += plane) {
        vector_store(values, tile[i / SIDE][i % SIDE]);
    }
}

/* The first `side` rows and columns of a tile, with zeros for padding and for the rest. */
WKI_INLINE void load_pixels(int side, int64_t lanes, vector tile[SIDE][SIDE], const float *values, const int64_t *rows,
                            const int64_t *columns) {
    UNROLLED for (int i = 0; i < SIDE; i++) {
        UNROLLED for (int j = 0; j < SIDE; j++) {
            int64_t offset = i < side && j < side ? rows[i] + columns[j] : -1;
            tile[i][j] = offset < 0 ? vector_of(0) : vector_load_next(values + offset, lanes);
        }
    }
}

WKI_INLINE int64_t pitch_of(const wki_tile_block *b) {
    return wki_round_up(b->columns, LANES);
}

WKI_INLINE int64_t weight_plane(const wki_tile_block *b) {
    return wki_round_up(b->channels, WKI_SQUARE) * pitch_of(b);
}

WKI_INLINE void transform_input_tile(int64_t lanes, const wki_tile_block *b, const wki_tile *at, const float *in,
                                     float *planes) {
    vector tile[SIDE][SIDE];
    load_pixels(SIDE, lanes, tile, in + at->in_image, at->rows->in, at->columns->in);
    transform(input_forward, tile);
    store_planes(planes, b->in_plane, tile);
}

static void transform_input(const wki_tile_block *block, const float *in) {
    const wki_tile_block b = *block; /* which no store can change */
    const int64_t channels = wki_round_up(b.channels, WKI_SQUARE);
    for (int64_t t = 0; t < wki_round_up(b.count, WKI_SQUARE); t++) {
        float *row = b.inputs + (t / WKI_SQUARE * channels + t % WKI_SQUARE) * WKI_SQUARE;
        for (int64_t c = 0; c < channels; c += LANES) {
            float *planes = row + c / WKI_SQUARE * SQUARE_VALUES + c % WKI_SQUARE;
            if (c + LANES <= b.channels) {
                transform_input_tile(LANES, &b, &b.tiles[t], in + c, planes);
            } else {
                transform_input_tile(wki_max(0, b.channels - c) % LANES, &b, &b.tiles[t], in + wki_min(c, b.channels),
                                     planes);
            }
        }
    }
}

/* Products */

/* A strip of squares times a panel: out[i][j] = the sum over k of a[i][k] * b[k][j], for a square's rows i. */
typedef struct {
    float *out;
    const float *a, *b;
    int64_t rows, steps; /* rows beyond these are zeros */
    int64_t square_step;
    bool adds;
    wki_lookahead *ahead;
} strip;

/* With the first three arguments constant, the sums are registers. */
WKI_INLINE void multiply_tile(int rows, int64_t vectors, bool transposed, const strip *s, int64_t first) {
    const int64_t row_step = transposed ? 1 : WKI_SQUARE;
    const int64_t step = transposed ? WKI_SQUARE : 1;
    vector sums[SUMS][2];
    UNROLLED for (int r = 0; r < rows; r++) {
        sums[r][0] = sums[r][1] = vector_of(0);
    }
    const float *square = s->a + first * row_step;
    const float *b = s->b;
    for (int64_t left = first < s->rows ? s->steps : 0; left > 0; left -= WKI_SQUARE, square += s->square_step) {
        const float *a = square;
        NOT_UNROLLED for (int64_t k = wki_min(left, WKI_SQUARE); k > 0; k--, a += step, b += vectors * LANES) {
            UNROLLED for (int r = 0; r < rows; r++) {
                UNROLLED for (int64_t v = 0; v < vectors; v++) {
                    sums[r][v] =
                        vector_multiply_add(vector_of(a[r * row_step]), vector_load(b + v * LANES), sums[r][v]);
                }
            }
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            float *out = s->out + ((first + r) * vectors + v) * LANES;
            vector_store(out, s->adds ? sums[r][v] + vector_load(out) : sums[r][v]);
        }
    }
}

WKI_INLINE void multiply_strip(int vectors, bool transposed, const strip *s) {
    const int tiles = (WKI_SQUARE * vectors + SUMS - 1) / SUMS;
    wki_look_ahead(s->ahead, s->steps * WKI_SQUARE * vectors);
    UNROLLED for (int i = 0; i < tiles; i++) {
        int first = WKI_SQUARE * i / tiles;
        multiply_tile(WKI_SQUARE * (i + 1) / tiles - first, vectors, transposed, s, first);
    }
}

/* outputs = inputs times weights, for each plane. */
WKI_INLINE void multiply_by_weights(int vectors, wki_tile_block b) {
    const int64_t channels = wki_round_up(b.channels, WKI_SQUARE);
    for (int64_t plane = 0; plane < WKI_PLANES; plane++) {
        for (int64_t t = 0; t < b.count; t += WKI_SQUARE) {
            multiply_strip(vectors, false,
                           &(strip){.out = b.outputs + plane * b.out_plane + t * vectors * LANES,
                                    .a = b.inputs + plane * b.in_plane + t * channels,
                                    .b = b.weights + plane * weight_plane(&b),
                                    .rows = b.count - t,
                                    .steps = b.channels,
                                    .square_step = SQUARE_VALUES,
                                    .ahead = b.ahead});
        }
    }
}

/* weights = the transpose of inputs times outputs, for each plane. */
WKI_INLINE void multiply_by_outputs(int vectors, wki_tile_block b, bool adds) {
    const int64_t channels = wki_round_up(b.channels, WKI_SQUARE);
    for (int64_t plane = 0; plane < WKI_PLANES; plane++) {
        for (int64_t c = 0; c < b.channels; c += WKI_SQUARE) {
            multiply_strip(vectors, true,
                           &(strip){.out = b.weights + plane * weight_plane(&b) + c * vectors * LANES,
                                    .a = b.inputs + plane * b.in_plane + c * WKI_SQUARE,
                                    .b = b.outputs + plane * b.out_plane,
                                    .rows = b.channels - c,
                                    .steps = b.count,
                                    .square_step = channels * WKI_SQUARE,
                                    .adds = adds,
                                    .ahead = b.ahead});
        }
    }
}

/* The output and its gradient */

/* Times zero, a value is zero if it is finite and else NaN. Returns the sum of those for what it stores. */
WKI_INLINE vector store_output_tile(int64_t lanes, const wki_tile *at, float *out, vector tile[SIDE][SIDE],
                                    vector bias) {
    vector sum = vector_of(0);
    UNROLLED for (int i = 0; i < WKI_TILE_OUTPUTS; i++) {
        UNROLLED for (int j = 0; j < WKI_TILE_OUTPUTS; j++) {
            int64_t offset = at->rows->out[i] + at->columns->out[j];
            if (offset >= 0) {
                vector_store_next(out + at->out_image + offset, tile[i][j] + bias, lanes);
                sum = vector_multiply_add(tile[i][j], vector_of(0), sum);
            }
        }
    }
    return sum;
}

static bool fill_output(const wki_tile_block *block, float *out, const float *bias) {
    const wki_tile_block b = *block;
    const int64_t pitch = pitch_of(&b);
    pitch > LANES ? multiply_by_weights(2, b) : multiply_by_weights(1, b);
    vector sum = vector_of(0);
    for (int64_t t = 0; t < b.count; t++) {
        for (int64_t j = 0; j < b.columns; j += LANES) {
            vector tile[SIDE][SIDE];
            load_planes(tile, b.outputs + t * pitch + j, b.out_plane);
            transform(output_forward, tile);
            sum += store_output_tile(wki_min(LANES, b.columns - j), &b.tiles[t], out + j, tile, vector_load(bias + j));
        }
    }
    return sum_of_lanes(sum) == 0;
}

static void add_to_weights(const wki_tile_block *block, const float *out, bool is_first) {
    const wki_tile_block b = *block;
    const int64_t pitch = pitch_of(&b);
    for (int64_t t = 0; t < b.count; t++) {
        for (int64_t j = 0; j < b.columns; j += LANES) {
            vector tile[SIDE][SIDE];
            load_pixels(WKI_TILE_OUTPUTS, wki_min(LANES, b.columns - j), tile, out + b.tiles[t].out_image + j,
                        b.tiles[t].rows->out, b.tiles[t].columns->out);
            transform(output_backward, tile);
            store_planes(b.outputs + t * pitch + j, b.out_plane, tile);
        }
    }
    pitch > LANES ? multiply_by_outputs(2, b, !is_first) : multiply_by_outputs(1, b, !is_first);
}

/* The weights and their gradient */

enum { TAPS = WKI_TILE_TAPS * WKI_TILE_TAPS };

static void transform_weights(const wki_tile_block *block, const float *taps, int64_t first, int64_t count, bool flip) {
    const wki_tile_block b = *block;
    const int64_t pitch = pitch_of(&b);
    for (int64_t c = 0; c < count; c++) {
        for (int64_t j = 0; j < pitch; j += LANES) {
            const float *tap = taps + (c * TAPS + (flip ? TAPS - 1 : 0)) * pitch + j;
            vector tile[SIDE][SIDE] = {0};
            UNROLLED for (int t = 0; t < TAPS; t++) {
                tile[t / WKI_TILE_TAPS][t % WKI_TILE_TAPS] = vector_load(tap + t * (flip ? -pitch : pitch));
            }
            transform(taps_forward, tile);
            store_planes(b.weights + (first + c) * pitch + j, weight_plane(&b), tile);
        }
    }
}

static bool recover_weights(const wki_tile_block *block, float *taps, int64_t first, int64_t count) {
    const wki_tile_block b = *block;
    const int64_t pitch = pitch_of(&b);
    vector total = vector_of(0);
    for (int64_t c = 0; c < count; c++) {
        for (int64_t j = 0; j < pitch; j += LANES) {
            vector tile[SIDE][SIDE];
            load_planes(tile, b.weights + (first + c) * pitch + j, weight_plane(&b));
            transform(taps_backward, tile);
            vector sum = vector_of(0);
            UNROLLED for (int t = 0; t < TAPS; t++) {
                vector_store(taps + (c * TAPS + t) * pitch + j, tile[t / WKI_TILE_TAPS][t % WKI_TILE_TAPS]);
                sum = vector_multiply_add(tile[t / WKI_TILE_TAPS][t % WKI_TILE_TAPS], vector_of(0), sum);
            }
            total += sum;
        }
    }
    return sum_of_lanes(total) == 0;
}

WKI_DEFINE_LOOPS(winograd) = {.transform_input = transform_input,
                              .fill_output = fill_output,
                              .add_to_weights = add_to_weights,
                              .transform_weights = transform_weights,
                              .recover_weights = recover_weights};

#else

WKI_DEFINE_LOOPS(winograd) = {0};

#endif
