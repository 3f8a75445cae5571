/* Pooling a vector of windows at a time, and passing gradients back to them. */
#include "core/cpu/loops/lanewise.h"
#include "core/cpu/pooling_loops.h"

/* What comparing vectors gives: integers as wide as the values. */
typedef __typeof__(_Generic((wki_value)0, float : (int32_t)0, double : (int64_t)0)) lane_int;
typedef lane_int lane_ints __attribute__((vector_size(sizeof(vector))));

/* An average sums this many values in the compute type, and such sums in float64. */
enum { SHORT_SUM = 64 };

/* How the lanes lie in the input. Only scattered ones may be fewer than a vector. */
typedef enum { ADJACENT, ALTERNATE, SCATTERED } spacing;

/* One vector of windows. */
typedef struct {
    const wki_value *in;
    wki_value *out;
    int64_t *indices;
    int64_t position;
    int count;
    const int64_t *offsets; /* of scattered lanes; spare ones repeat the last */
} windows;

WKI_INLINE vector load_lanes(spacing how, const wki_value *in, const int64_t *offsets) {
    if (how == ADJACENT) {
        return vector_load(in);
    }
    vector v = {0};
    if (how == ALTERNATE) {
        /* The second load starts one value early, so that it ends on the last lane. */
        vector low = vector_load(in);
        vector high = vector_load(in + LANES - 1);
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            v[lane] = lane < LANES / 2 ? low[2 * lane % LANES] : high[(2 * lane + 1) % LANES];
        }
        return v;
    }
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        v[lane] = in[offsets[lane]];
    }
    return v;
}

WKI_INLINE bool has_dense_results(const wki_pool_run *run, const windows *w) {
    return run->lanes.out == 1 && w->count == LANES;
}

WKI_INLINE void store_lanes(const wki_pool_run *run, const windows *w, vector v) {
    if (has_dense_results(run, w)) {
        vector_store(w->out, v);
        return;
    }
    for (int lane = 0; lane < w->count; lane++) {
        w->out[lane * run->lanes.out] = v[lane];
    }
}

WKI_INLINE lane_ints choose(lane_ints mask, lane_ints yes, lane_ints no) {
    return (mask & yes) | (~mask & no);
}

WKI_INLINE void max_of(spacing how, bool has_indices, const wki_pool_run *run, const windows *w) {
    vector best = vector_of(-INFINITY);
    lane_ints place = {0};
    for (int64_t row = 0; row < run->rows.count; row++) {
        lane_ints here = (lane_ints){0} + (lane_int)(row * run->rows.position);
        const wki_value *in = w->in + row * run->rows.in;
        for (int64_t column = 0; column < run->columns.count; column++, here += (lane_int)run->columns.position) {
            vector v = load_lanes(how, in + column * run->columns.in, w->offsets);
            lane_ints wins = (v > best) | ~(v >= vector_of(-INFINITY)); /* the second test is for NaN */
            best = (vector)choose(wins, (lane_ints)v, (lane_ints)best);
            if (has_indices) {
                place = choose(wins, here, place);
            }
        }
    }
    store_lanes(run, w, best);
    if (has_indices && has_dense_results(run, w)) {
        typedef int64_t lane_indices __attribute__((vector_size(LANES * sizeof(int64_t))));
        lane_indices indices = __builtin_convertvector(place, lane_indices) + w->position;
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            w->indices[lane] = indices[lane] + lane * run->lanes.position;
        }
    } else if (has_indices) {
        for (int lane = 0; lane < w->count; lane++) {
            w->indices[lane * run->lanes.out] = w->position + lane * run->lanes.position + place[lane];
        }
    }
}

WKI_INLINE void average_of(spacing how, bool is_long, const wki_pool_run *run, const windows *w) {
    double totals[LANES] = {0};
    vector sum = {0};
    int summed = 0;
    for (int64_t row = 0; row < run->rows.count; row++) {
        for (int64_t column = 0; column < run->columns.count; column++) {
            sum += load_lanes(how, w->in + row * run->rows.in + column * run->columns.in, w->offsets);
            if (is_long && ++summed == SHORT_SUM) {
                UNROLLED for (int lane = 0; lane < LANES; lane++) {
                    totals[lane] += sum[lane];
                }
                sum = (vector){0};
                summed = 0;
            }
        }
    }
    if (is_long) {
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            sum[lane] = (wki_value)((totals[lane] + sum[lane]) / run->divisor);
        }
    }
    store_lanes(run, w, is_long ? sum : sum / (wki_value)run->divisor);
}

/* `variant` is its second parameter. */
typedef void pooler(spacing how, bool variant, const wki_pool_run *run, const windows *w);

WKI_INLINE void pool_spaced(pooler *pool, spacing how, bool variant, const wki_pool_run *given) {
    const wki_pool_run run = *given; /* which no store can change */
    int count = how == SCATTERED ? (int)wki_min(LANES, run.lanes.count) : LANES;
    int64_t offsets[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        offsets[lane] = wki_min(lane, count - 1) * run.lanes.in;
    }
    for (int64_t repeat = 0; repeat < run.repeats.count; repeat++) {
        for (int64_t next = 0; next < run.lanes.count; next += LANES) {
            /* The last vector steps back over windows that are done, in place of a loop for the remainder. */
            int64_t lane = wki_min(next, run.lanes.count - count);
            int64_t out = repeat * run.repeats.out + lane * run.lanes.out;
            windows w = {.in = (const wki_value *)run.in + repeat * run.repeats.in + lane * run.lanes.in,
                         .out = (wki_value *)run.out + out,
                         .indices = run.indices ? run.indices + out : NULL,
                         .position = run.position + repeat * run.repeats.position + lane * run.lanes.position,
                         .count = count,
                         .offsets = offsets};
            pool(how, variant, &run, &w);
        }
    }
}

WKI_INLINE void pool_run(pooler *pool, bool variant, const wki_pool_run *run) {
    if (run->lanes.count >= LANES && run->lanes.in == 1) {
        pool_spaced(pool, ADJACENT, variant, run);
    } else if (run->lanes.count >= LANES && run->lanes.in == 2) {
        pool_spaced(pool, ALTERNATE, variant, run);
    } else {
        pool_spaced(pool, SCATTERED, variant, run);
    }
}

static void max(const wki_pool_run *run) {
    if (run->indices) {
        pool_run(max_of, true, run);
    } else {
        pool_run(max_of, false, run);
    }
}

/* Whether vectors do better along a window's rows than across the lanes. */
WKI_INLINE bool has_long_rows(const wki_pool_run *run) {
    return run->lanes.in != 1 && run->columns.in == 1 && run->columns.count >= LANES;
}

WKI_INLINE double sum_along_row(const wki_value *in, int64_t count) {
    double total = 0;
    int64_t i = 0;
    while (i + LANES <= count) {
        vector sum = {0};
        for (int64_t end = wki_min(i + (int64_t)SHORT_SUM * LANES, count); i + LANES <= end; i += LANES) {
            sum += vector_load(in + i);
        }
        total += sum_of_lanes(sum);
    }
    for (; i < count; i++) {
        total += in[i];
    }
    return total;
}

static void average_along_rows(const wki_pool_run *run) {
    for (int64_t repeat = 0; repeat < run->repeats.count; repeat++) {
        const wki_value *in = (const wki_value *)run->in + repeat * run->repeats.in;
        wki_value *out = (wki_value *)run->out + repeat * run->repeats.out;
        for (int64_t lane = 0; lane < run->lanes.count; lane++) {
            double total = 0;
            for (int64_t row = 0; row < run->rows.count; row++) {
                total += sum_along_row(in + lane * run->lanes.in + row * run->rows.in, run->columns.count);
            }
            out[lane * run->lanes.out] = (wki_value)(total / run->divisor);
        }
    }
}

static void average(const wki_pool_run *run) {
    if (has_long_rows(run)) {
        average_along_rows(run);
    } else if (run->rows.count * run->columns.count > SHORT_SUM) {
        pool_run(average_of, true, run);
    } else {
        pool_run(average_of, false, run);
    }
}

/* Adds shares[lane] to the windows of `count` lanes that lie `step` apart. */
WKI_INLINE void spread_across_lanes(int64_t step, const wki_pool_run *run, wki_value *in, const wki_value *shares,
                                    int64_t count) {
    for (int64_t row = 0; row < run->rows.count; row++) {
        for (int64_t column = 0; column < run->columns.count; column++) {
            wki_value *first = in + row * run->rows.in + column * run->columns.in;
            INDEPENDENT for (int64_t lane = 0; lane < count; lane++) {
                first[lane * step] += shares[lane];
            }
        }
    }
}

WKI_INLINE void spread_along_rows(const wki_pool_run *run, wki_value *in, const wki_value *shares, int64_t count) {
    for (int64_t lane = 0; lane < count; lane++) {
        for (int64_t row = 0; row < run->rows.count; row++) {
            wki_value *first = in + lane * run->lanes.in + row * run->rows.in;
            wki_value share = shares[lane];
            for (int64_t column = 0; column < run->columns.count; column++) {
                first[column] += share;
            }
        }
    }
}

static void spread(const wki_pool_run *run) {
    wki_value shares[WKI_BLOCK];
    wki_value divisor = (wki_value)run->divisor;
    for (int64_t repeat = 0; repeat < run->repeats.count; repeat++) {
        for (int64_t lane = 0; lane < run->lanes.count; lane += WKI_BLOCK) {
            int64_t count = wki_min(WKI_BLOCK, run->lanes.count - lane);
            wki_value *in = (wki_value *)run->in + repeat * run->repeats.in + lane * run->lanes.in;
            const wki_value *out = (const wki_value *)run->out + repeat * run->repeats.out + lane * run->lanes.out;
            for (int64_t i = 0; i < count; i++) {
                shares[i] = out[i * run->lanes.out] / divisor;
            }
            if (run->lanes.in == 1) {
                spread_across_lanes(1, run, in, shares, count);
            } else if (has_long_rows(run)) {
                spread_along_rows(run, in, shares, count);
            } else {
                spread_across_lanes(run->lanes.in, run, in, shares, count);
            }
        }
    }
}

WKI_INLINE void route_one(wki_value *in, int64_t channels, wki_value value, int64_t index, int64_t begin, int64_t end) {
    if ((uint64_t)index - (uint64_t)begin < (uint64_t)(end - begin)) {
        in[index * channels] += value;
    }
}

static void route(void *in, const void *out, const int64_t *indices, wki_grid grid, int64_t begin, int64_t end) {
    const wki_value *values = out;
    for (int64_t i = 0; grid.columns == 1 && i < grid.rows; i++) {
        route_one(in, 1, values[i], indices[i], begin, end);
    }
    for (int64_t i = 0; grid.columns > 1 && i < grid.rows * grid.pitch; i += grid.pitch) {
        for (int64_t c = 0; c < grid.columns; c++) {
            route_one((wki_value *)in + c, grid.columns, values[i + c], indices[i + c], begin, end);
        }
    }
}

WKI_DEFINE_LOOPS(pooling) = {.max = max, .average = average, .spread = spread, .route = route};
