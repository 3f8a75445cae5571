/* What attention does to a tile of scores between its matrix products. */
#include "core/backend/attention.h"

#include "core/cpu/attention_loops.h"
#include "core/cpu/loops/vector.h"

enum { PITCH = WKI_TILE_QUERIES };

/* The rows of a running softmax. */
enum { LARGEST = 0, SUM = PITCH };

#define EACH_LANE NOT_UNROLLED for (int lane = 0; lane < LANES; lane++)

static void transpose(void *destination, const void *source, wki_grid grid) {
    for (int64_t first = 0; first < grid.rows; first += LANES) {
        wki_value *columns = (wki_value *)destination + first;
        const wki_value *rows = (const wki_value *)source + first * grid.pitch;
        int64_t count = wki_min(LANES, grid.rows - first);
        int64_t i = 0;
        for (; count == LANES && i + STRIP <= grid.columns; i += STRIP) {
            vector strip[STRIP];
            vector_transpose(strip, rows + i, grid.pitch);
            UNROLLED for (int s = 0; s < STRIP; s++) {
                vector_store(columns + (i + s) * PITCH, strip[s]);
            }
        }
        for (; i < grid.columns; i++) {
            vector_store(columns + i * PITCH, vector_of(0));
            for (int64_t row = 0; row < count; row++) {
                columns[i * PITCH + row] = rows[row * grid.pitch + i];
            }
        }
    }
}

static void apply_mask(void *destination, const void *source, wki_tile tile, bool is_boolean) {
    for (int64_t key = 0; key < tile.keys; key++) {
        wki_value *restrict scores = (wki_value *)destination + key * PITCH;
        const wki_value *mask = (const wki_value *)source + key * PITCH;
        for (int64_t i = 0; i < tile.queries; i++) {
            wki_value seen = mask[i] != 0 ? scores[i] : (wki_value)-INFINITY;
            scores[i] = is_boolean ? seen : scores[i] + mask[i];
        }
    }
}

static void hide_future(void *destination, wki_tile tile, int64_t lead) {
    for (int64_t key = wki_max(0, 1 - lead); key < tile.keys; key++) {
        wki_value *scores = (wki_value *)destination + key * PITCH;
        int earlier = (int)wki_min(key + lead, PITCH);
        NOT_UNROLLED for (int i = 0; i < PITCH; i++) {
            scores[i] = i < earlier ? (wki_value)-INFINITY : scores[i];
        }
    }
}

/* exp(x), or 0 where that would be a denormal. Next to the largest weight, which is 1, those count for nothing, and
 * some processors take a hundred times as long over them. */
WKI_INLINE wki_value weight_of(wki_value x) {
    const wki_value least = WKI_COMPUTE == WKI_COMPUTE_F32 ? -87 : -708;
    wki_value weight = WKI_FAST(exp)(least > x ? least : x);
    return least > x ? 0 : weight;
}

WKI_INLINE wki_value shift_for(wki_value largest) {
    return largest == (wki_value)-INFINITY ? 0 : largest;
}

WKI_INLINE void scale_row(wki_value *row, int64_t count, wki_value factor) {
    for (int64_t i = 0; i < count; i++) {
        row[i] *= factor;
    }
}

/* For one vector of queries. A NaN is never the largest, and spreads through the sum. */
WKI_INLINE void advance_lanes(wki_value *restrict running, wki_value *restrict scores, int64_t keys,
                              wki_value *restrict corrections) {
    wki_value largest[LANES];
    wki_value shift[LANES];
    wki_value sum[LANES] = {0};
    memcpy(largest, running + LARGEST, sizeof largest);
    for (int64_t key = 0; key < keys; key++) {
        EACH_LANE {
            largest[lane] = scores[key * PITCH + lane] > largest[lane] ? scores[key * PITCH + lane] : largest[lane];
        }
    }
    EACH_LANE {
        shift[lane] = shift_for(largest[lane]);
        corrections[lane] = weight_of(running[LARGEST + lane] - shift[lane]);
    }
    for (int64_t key = 0; key < keys; key++) {
        EACH_LANE {
            scores[key * PITCH + lane] = weight_of(scores[key * PITCH + lane] - shift[lane]);
            sum[lane] += scores[key * PITCH + lane];
        }
    }
    EACH_LANE {
        running[LARGEST + lane] = largest[lane];
        running[SUM + lane] = WKI_MULTIPLY_ADD(running[SUM + lane], corrections[lane], sum[lane]);
    }
}

static void advance(void *state, void *scores, wki_tile tile, void *sums, wki_grid grid, bool is_first) {
    wki_value *running = state;
    wki_value corrections[PITCH] = {0};
    for (int i = 0; i < PITCH && is_first; i++) {
        running[LARGEST + i] = (wki_value)-INFINITY;
        running[SUM + i] = 0;
    }
    for (int64_t i = 0; i < tile.queries; i += LANES) {
        advance_lanes(running + i, (wki_value *)scores + i, tile.keys, corrections + i);
    }
    for (int64_t i = 0; i < grid.rows && !is_first; i++) {
        scale_row((wki_value *)sums + i * grid.pitch, grid.columns, corrections[i]);
    }
}

static void finish(const void *state, void *destination, void *sums, wki_grid grid) {
    const wki_value *running = state;
    for (int64_t i = 0; i < grid.rows; i++) {
        wki_value *statistics = (wki_value *)destination + i * WKI_ATTENTION_STATISTICS;
        statistics[WKI_ATTENTION_SHIFT] = shift_for(running[LARGEST + i]);
        statistics[WKI_ATTENTION_FACTOR] = running[SUM + i] == 0 ? 0 : 1 / running[SUM + i];
        scale_row((wki_value *)sums + i * grid.pitch, grid.columns, statistics[WKI_ATTENTION_FACTOR]);
    }
}

WKI_INLINE wide add_product(wide sum, wki_value x, wki_value y) {
    return WKI_FMA((double)x, (double)y, sum);
}

static void row_products(void *destination, const void *a, const void *b, wki_grid grid) {
    wki_value *dots = destination;
    memset(dots, 0, PITCH * sizeof *dots);
    for (int64_t i = 0; i < grid.rows; i++) {
        dots[i] = (wki_value)sum_terms(add_product, (const wki_value *)a + i * grid.pitch,
                                       (const wki_value *)b + i * grid.pitch, grid.columns);
    }
}

/* For one vector of queries. `drops` is a constant. */
WKI_INLINE void differentiate_lanes(bool drops, wki_value *restrict scores, wki_value *restrict grads,
                                    const wki_value *restrict kept, int64_t keys, const wki_value *restrict statistics,
                                    const wki_value *restrict dots) {
    for (int64_t at = 0; at < keys * PITCH; at += PITCH) {
        EACH_LANE {
            wki_value weight = weight_of(scores[at + lane] - statistics[WKI_ATTENTION_SHIFT * PITCH + lane]) *
                               statistics[WKI_ATTENTION_FACTOR * PITCH + lane];
            wki_value factor = drops ? kept[at + lane] : 1;
            scores[at + lane] = weight * factor;
            grads[at + lane] = weight * (grads[at + lane] * factor - dots[lane]);
        }
    }
}

static void differentiate(void *scores, void *grads, const void *kept, wki_tile tile, const void *statistics,
                          const void *dots) {
    for (int64_t i = 0; i < tile.queries; i += LANES) {
        wki_value *own_scores = (wki_value *)scores + i;
        wki_value *own_grads = (wki_value *)grads + i;
        const wki_value *own_statistics = (const wki_value *)statistics + i;
        const wki_value *own_dots = (const wki_value *)dots + i;
        if (kept) {
            differentiate_lanes(true, own_scores, own_grads, (const wki_value *)kept + i, tile.keys, own_statistics,
                                own_dots);
        } else {
            differentiate_lanes(false, own_scores, own_grads, NULL, tile.keys, own_statistics, own_dots);
        }
    }
}

static void accumulate(wki_matrix to, const void *from, wki_tile tile) {
    for (int64_t query = 0; query < tile.queries; query++) {
        wki_value *row = (wki_value *)to.data + query * to.row_stride;
        for (int64_t key = 0; key < tile.keys; key++) {
            row[key * to.column_stride] += ((const wki_value *)from)[key * PITCH + query];
        }
    }
}

WKI_DEFINE_LOOPS(attention) = {.lanes = LANES,
                               .transpose = transpose,
                               .apply_mask = apply_mask,
                               .hide_future = hide_future,
                               .advance = advance,
                               .finish = finish,
                               .row_products = row_products,
                               .differentiate = differentiate,
                               .accumulate = accumulate};
