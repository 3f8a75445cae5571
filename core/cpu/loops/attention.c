/* What attention does to a tile of scores between its matrix products. */
#include "core/backend/attention.h"

#include "core/cpu/attention_loops.h"
#include "core/cpu/loops/lanewise.h"

enum { PITCH = WKI_TILE_QUERIES };

/* The rows of a running softmax, and of the statistics once they are transposed. */
enum { LARGEST = 0, SUM = PITCH };
enum { SHIFT = WKI_ATTENTION_SHIFT * PITCH, FACTOR = WKI_ATTENTION_FACTOR * PITCH };

/* to = from * factor */
WKI_INLINE void scale_row(wki_value *to, const wki_value *from, int64_t count, wki_value factor) {
    for (int64_t i = 0; i < count; i += LANES) {
        vector_store_next(to + i, vector_load_next(from + i, count - i) * factor, count - i);
    }
}

static void gather(void *destination, const void *source, wki_grid grid) {
    for (int64_t row = 0; row < grid.rows; row++) {
        scale_row((wki_value *)destination + row * grid.columns, (const wki_value *)source + row * grid.pitch,
                  grid.columns, 1);
    }
}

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
        for (int64_t i = 0; i < PITCH; i += LANES) {
            vector_store(scores + i,
                         vector_splice(vector_of((wki_value)-INFINITY), vector_load(scores + i), key + lead - i));
        }
    }
}

WKI_INLINE vector weights_of(vector scores, vector shift) {
    return vector_map(WKI_FAST(softmax_weight), scores - shift);
}

WKI_INLINE wki_value shift_for(wki_value largest) {
    return largest == (wki_value)-INFINITY ? 0 : largest;
}

/* For one vector of queries. A NaN is never the largest, and spreads through the sum. Returns the corrections. */
WKI_INLINE vector advance_lanes(wki_value *running, wki_value *scores, int64_t keys, bool is_first) {
    vector before = is_first ? vector_of((wki_value)-INFINITY) : vector_load(running + LARGEST);
    vector largest = before;
    for (int64_t key = 0; key < keys; key++) {
        largest = vector_larger(vector_load(scores + key * PITCH), largest);
    }
    vector shift = vector_map(shift_for, largest);
    vector corrections = weights_of(before, shift);
    vector sum = {0};
    for (int64_t key = 0; key < keys; key++) {
        vector weights = weights_of(vector_load(scores + key * PITCH), shift);
        vector_store(scores + key * PITCH, weights);
        sum += weights;
    }
    vector_store(running + LARGEST, largest);
    vector_store(running + SUM, is_first ? sum : vector_multiply_add(vector_load(running + SUM), corrections, sum));
    return corrections;
}

static void advance(void *running, void *scores, wki_tile tile, void *sums, wki_grid grid, bool is_first) {
    wki_value corrections[PITCH] = {0};
    for (int64_t i = 0; i < tile.queries; i += LANES) {
        vector_store(corrections + i,
                     advance_lanes((wki_value *)running + i, (wki_value *)scores + i, tile.keys, is_first));
    }
    for (int64_t i = 0; i < grid.rows && !is_first; i++) {
        wki_value *row = (wki_value *)sums + i * grid.pitch;
        scale_row(row, row, grid.columns, corrections[i]);
    }
}

static void finish(void *results, wki_grid grid, void *destination, const void *sums, const void *state) {
    const wki_value *running = state;
    for (int64_t i = 0; i < grid.rows; i++) {
        wki_value *statistics = (wki_value *)destination + i * WKI_ATTENTION_STATISTICS;
        statistics[WKI_ATTENTION_SHIFT] = shift_for(running[LARGEST + i]);
        statistics[WKI_ATTENTION_FACTOR] = running[SUM + i] == 0 ? 0 : 1 / running[SUM + i];
        scale_row((wki_value *)results + i * grid.pitch, (const wki_value *)sums + i * grid.columns, grid.columns,
                  statistics[WKI_ATTENTION_FACTOR]);
    }
}

static void column_products(void *dots, const void *a, const void *b, wki_tile tile) {
    for (int64_t i = 0; i < tile.queries; i += LANES) {
        vector sum = {0};
        for (int64_t at = i; at < tile.keys * PITCH; at += PITCH) {
            sum = vector_multiply_add(vector_load((const wki_value *)a + at), vector_load((const wki_value *)b + at),
                                      sum);
        }
        vector_store((wki_value *)dots + i, sum);
    }
}

static void differentiate(void *score_tile, void *grad_tile, const void *kept, wki_tile tile, const void *statistics,
                          const void *dots) {
    wki_value *scores = score_tile;
    wki_value *grads = grad_tile;
    for (int64_t i = 0; i < tile.queries; i += LANES) {
        vector shift = vector_load((const wki_value *)statistics + SHIFT + i);
        vector factor = vector_load((const wki_value *)statistics + FACTOR + i);
        vector dot = vector_load((const wki_value *)dots + i);
        for (int64_t at = i; at < tile.keys * PITCH; at += PITCH) {
            vector weights = weights_of(vector_load(scores + at), shift) * factor;
            vector grad = vector_load(grads + at);
            vector_store(scores + at, kept ? weights * vector_load((const wki_value *)kept + at) : weights);
            vector_store(grads + at,
                         weights * ((kept ? grad * vector_load((const wki_value *)kept + at) : grad) - dot));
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
                               .gather = gather,
                               .transpose = transpose,
                               .apply_mask = apply_mask,
                               .hide_future = hide_future,
                               .advance = advance,
                               .finish = finish,
                               .column_products = column_products,
                               .differentiate = differentiate,
                               .accumulate = accumulate};
