/* Convolution's micro-kernel, and the copies that feed it. */
#include "core/cpu/convolution_loops.h"
#include "core/cpu/loops/lanewise.h"
#include "core/cpu/loops/tiles.h"

enum {
    /* A panel of one vector needs a taller tile to keep the processor busy, but each row takes an address register. */
    NARROW_ROWS = 10,
    /* Pixels of a depthwise tile, which share the load of each weight. */
    DEPTHWISE_PIXELS = 8,
    /* A shorter slice spends too much of its time starting and finishing tiles. */
    MIN_SLICE = 48,
    /* The processor does not foresee rows that are a cache line long and far apart. */
    PREFETCHED_ROWS = 32
};

_Static_assert(TILE_ROWS % 2 == 0 && (int)TILE_ROWS <= NARROW_ROWS, "tiles have even heights, up to NARROW_ROWS");

WKI_INLINE bool is_narrow(const wki_listed_rows *list) {
    return sizeof(wki_value) == sizeof(float) && list->dtype == WK_BF16;
}

WKI_INLINE bool are_neighbours(const int64_t *offsets, int count) {
    bool all = offsets[0] >= 0;
    UNROLLED for (int i = 1; i < count; i++) {
        all &= offsets[i] == offsets[0] + i;
    }
    return all;
}

typedef enum { GATHER, SCATTER } direction;

WKI_INLINE void move_value(direction way, bool narrow, wki_value *value, void *elements, int64_t index) {
    if (way == GATHER) {
        *value = narrow ? wki_bfloat16_to_float(((uint16_t *)elements)[index]) : ((wki_value *)elements)[index];
    } else if (narrow) {
        ((uint16_t *)elements)[index] = wki_float_to_bfloat16((float)*value);
    } else {
        ((wki_value *)elements)[index] = *value;
    }
}

WKI_INLINE void move_contiguous(direction way, wki_value *values, wki_value *elements, int64_t columns) {
    int64_t column = 0;
    for (; column + LANES <= columns; column += LANES) {
        vector_store((way == GATHER ? values : elements) + column,
                     vector_load((way == GATHER ? elements : values) + column));
    }
    if (column < columns && way == GATHER) {
        vector_store(values + column, vector_load_first(elements + column, columns - column));
    } else if (column < columns) {
        vector_store_first(elements + column, vector_load_first(values + column, columns - column), columns - column);
    }
}

WKI_INLINE void move_row(direction way, bool narrow, wki_value *values, const wki_listed_rows *list, int64_t offset) {
    if (!narrow && list->column_stride == 1) {
        move_contiguous(way, values, (wki_value *)list->data + offset, list->columns);
        return;
    }
    if (way == GATHER && list->columns % LANES != 0) {
        vector_store(values + list->columns / LANES * LANES, vector_of(0));
    }
    for (int64_t column = 0; column < list->columns; column++) {
        move_value(way, narrow, values + column, list->data, offset + column * list->column_stride);
    }
}

/* For rows that are neighbours in memory: STRIP of them when gathering, and LANES when scattering. */
WKI_INLINE void move_transposed(direction way, wki_value *values, int64_t pitch, const wki_listed_rows *list,
                                int64_t offset) {
    for (int64_t column = 0; column < list->columns; column += way == GATHER ? LANES : STRIP) {
        wki_value *elements = (wki_value *)list->data + offset + column * list->column_stride;
        vector turned[STRIP];
        vector_transpose(turned, way == GATHER ? elements : values + column,
                         way == GATHER ? list->column_stride : pitch);
        UNROLLED for (int i = 0; i < STRIP; i++) {
            vector_store(way == GATHER ? values + column + i * pitch : elements + i * list->column_stride, turned[i]);
        }
    }
}

WKI_INLINE void move_rows(direction way, bool narrow, wki_value *values, int64_t pitch, wki_listed_rows list) {
    const int strip = way == GATHER ? STRIP : LANES;
    const bool may_transpose = !narrow && list.column_stride > 1 && list.columns % LANES == 0;
    const int64_t size = narrow ? sizeof(uint16_t) : sizeof(wki_value);
    for (int64_t row = 0; row < list.rows;) {
        if (may_transpose && row + strip <= list.rows && are_neighbours(list.offsets + row, strip)) {
            move_transposed(way, values + row * pitch, pitch, &list, list.offsets[row]);
            row += strip;
            continue;
        }
        if (list.column_stride == 1 && row + PREFETCHED_ROWS < list.rows) {
            const char *ahead = list.data + wki_max(0, list.offsets[row + PREFETCHED_ROWS]) * size;
            __builtin_prefetch(ahead);
            __builtin_prefetch(ahead + (list.columns - 1) * size);
        }
        if (way == GATHER && list.offsets[row] < 0) {
            for (int64_t column = 0; column < list.columns; column += LANES) {
                vector_store(values + row * pitch + column, vector_of(0));
            }
        } else {
            move_row(way, narrow, values + row * pitch, &list, list.offsets[row]);
        }
        row++;
    }
}

WKI_INLINE void move_column(direction way, bool narrow, wki_value *values, wki_listed_rows list) {
    for (int64_t row = 0; row < list.rows; row++) {
        if (way == GATHER && list.offsets[row] < 0) {
            values[row] = 0;
        } else {
            move_value(way, narrow, values + row, list.data, list.offsets[row]);
        }
    }
}

WKI_INLINE wki_listed_rows spaced(const wki_listed_rows *list, int64_t columns, int64_t stride) {
    return (wki_listed_rows){list->data, list->dtype, list->offsets, list->rows, columns, stride};
}

/* The branches differ only in what the compiler knows of a row, which for a short one is most of its cost. */
WKI_INLINE void move(direction way, bool narrow, wki_value *values, int64_t pitch, const wki_listed_rows *list) {
    if (pitch == 1) {
        move_column(way, narrow, values, *list);
    } else if (list->column_stride == 1 && list->columns == LANES) {
        move_rows(way, narrow, values, pitch, spaced(list, LANES, 1));
    } else if (list->column_stride == 1 && list->columns == TILE_COLUMNS) {
        move_rows(way, narrow, values, pitch, spaced(list, TILE_COLUMNS, 1));
    } else if (list->column_stride == 1) {
        move_rows(way, narrow, values, pitch, spaced(list, list->columns, 1));
    } else if (list->column_stride == 0 && way == GATHER) {
        move_rows(way, narrow, values, pitch, spaced(list, list->columns, 0));
    } else {
        move_rows(way, narrow, values, pitch, *list);
    }
}

static void gather(void *values, int64_t pitch, const wki_listed_rows *from) {
    if (is_narrow(from)) {
        move(GATHER, true, values, pitch, from);
    } else {
        move(GATHER, false, values, pitch, from);
    }
}

static void scatter(const wki_listed_rows *to, const void *values, int64_t pitch) {
    if (is_narrow(to)) {
        move(SCATTER, true, (wki_value *)values, pitch, to);
    } else {
        move(SCATTER, false, (wki_value *)values, pitch, to);
    }
}

WKI_INLINE wki_value *out_row(int64_t vectors, const wki_listed_product *p, int64_t row) {
    return (wki_value *)p->out + (p->out_rows ? p->out_rows[row] : row * vectors * LANES);
}

/* The tile that starts at row `first`. With the first three arguments constant, its sums are registers. Heights are
 * even, which halves the code, so the last row may be a spare copy of the one before. */
WKI_INLINE void multiply_tile(int rows, int vectors, bool a_has_columns, const wki_listed_product *p, int64_t first) {
    const wki_value *a[NARROW_ROWS];
    vector sums[NARROW_ROWS][TILE_VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) {
        int64_t row = r + 1 < rows ? first + r : wki_min(first + r, p->rows - 1);
        a[r] = (const wki_value *)p->a + p->a_rows[row];
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            __builtin_prefetch(out_row(vectors, p, row) + v * LANES, 1);
            sums[r][v] = vector_of(0);
        }
    }
    const wki_value *b = p->b;
    for (const int64_t *step = p->a_steps, *end = step + p->steps; step < end; step++, b += (int64_t)vectors * LANES) {
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int64_t v = 0; v < vectors; v++) {
                vector factor = a_has_columns ? vector_load(&a[r][*step + v * LANES]) : vector_of(a[r][*step]);
                sums[r][v] = vector_multiply_add(factor, vector_load(b + v * LANES), sums[r][v]);
            }
        }
    }
    const wki_listed_product whole = *p; /* which no store can change */
    UNROLLED for (int r = 0; r < rows; r++) {
        if (r + 1 == rows && first + r == whole.rows) {
            break;
        }
        wki_value *out = out_row(vectors, &whole, first + r);
        const wki_value *addend = whole.start ? whole.start : out;
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            int64_t lanes = v + 1 < vectors ? LANES : whole.columns - v * LANES;
            vector_store_next(out + v * LANES, sums[r][v] + vector_load_next(addend + v * LANES, lanes), lanes);
        }
    }
}

WKI_INLINE int tallest_tile(int vectors) {
    return vectors == 1 ? NARROW_ROWS : TILE_ROWS;
}

/* Unrolled, this is a switch over a micro-kernel for each height. */
WKI_INLINE void choose_height(int vectors, bool a_has_columns, const wki_listed_product *p, int64_t first,
                              int64_t rows) {
    UNROLLED for (int height = tallest_tile(vectors); height > 0; height -= 2) {
        if (rows == height) {
            multiply_tile(height, vectors, a_has_columns, p, first);
        }
    }
}

/* A function of its own leaves all the address registers to the rows. */
__attribute__((noinline)) static void choose_tile(const wki_listed_product *p, int64_t first, int64_t rows) {
    if (p->columns > LANES) {
        p->a_has_columns ? choose_height(TILE_VECTORS, true, p, first, rows)
                         : choose_height(TILE_VECTORS, false, p, first, rows);
    } else {
        p->a_has_columns ? choose_height(1, true, p, first, rows) : choose_height(1, false, p, first, rows);
    }
}

/* The last two tiles share their rows evenly, since a short one has too few sums to keep the processor busy. */
static void multiply_slice(const wki_listed_product *p) {
    const int vectors = p->columns > LANES ? TILE_VECTORS : 1;
    const int64_t tallest = tallest_tile(vectors);
    for (int64_t row = 0, rows = 0; row < p->rows; row += rows) {
        int64_t left = p->rows - row;
        rows = wki_round_up(left <= tallest ? left : wki_min(tallest, (left + 1) / 2), 2);
        wki_look_ahead(p->ahead, rows * p->steps * vectors);
        choose_tile(p, row, rows);
    }
}

/* The steps go in slices, whose part of b stays in the first-level cache while the tiles go down the rows, as do the
 * lines of `a` that they share. */
static void multiply(const wki_listed_product *whole) {
    const double fitting = MAX_DEPTH / (1 + whole->lines_per_step);
    const int64_t length = even_part(whole->steps, wki_max(MIN_SLICE, wki_min(MAX_DEPTH, (int64_t)fitting)), 1);
    wki_listed_product slice = *whole;
    int64_t done = 0;
    do {
        slice.steps = wki_min(length, whole->steps - done);
        slice.a_steps = whole->a_steps + done;
        slice.b = (const wki_value *)whole->b + done * wki_round_up(whole->columns, LANES);
        multiply_slice(&slice);
        slice.start = NULL;
        done += length;
    } while (done < whole->steps);
}

static void add_up_rows(void *rows, wki_grid grid) {
    wki_value *values = rows;
    for (int64_t row = 0; row < grid.rows; row++) {
        vector sum = vector_load(values + row * grid.pitch);
        for (int64_t column = LANES; column < grid.columns; column += LANES) {
            sum += vector_load(values + row * grid.pitch + column);
        }
        values[row] = sum_of_lanes(sum);
    }
}

/* `lanes` channels of `pixels` pixels. Their outputs are in registers: being summed, or to multiply by. */
WKI_INLINE void depthwise_tile(int pixels, bool fills_output, int64_t lanes, const wki_depthwise_run *run,
                               int64_t pixel, int64_t channel) {
    const wki_value *first = (const wki_value *)run->in + pixel * run->in_step + channel;
    wki_value *out = (wki_value *)run->out + pixel * run->out_step + channel;
    vector outputs[DEPTHWISE_PIXELS];
    UNROLLED for (int i = 0; i < pixels; i++) {
        outputs[i] = fills_output ? vector_load((const wki_value *)run->start + channel)
                                  : vector_load_next(out + i * run->out_step, lanes);
    }
    for (int64_t row = 0; row < run->rows.count; row++) {
        const wki_value *in = first + row * run->rows.in;
        wki_value *weights = (wki_value *)run->weights + row * run->rows.weights + channel;
        for (int64_t column = 0; column < run->columns.count; column++) {
            vector weight = vector_load(weights + column * run->columns.weights);
            vector sum = vector_of(0);
            UNROLLED for (int i = 0; i < pixels; i++) {
                vector x = vector_load_next(in + column * run->columns.in + i * run->in_step, lanes);
                if (fills_output) {
                    outputs[i] = vector_multiply_add(x, weight, outputs[i]);
                } else {
                    sum = vector_multiply_add(x, outputs[i], sum);
                }
            }
            if (!fills_output) {
                vector_store(weights + column * run->columns.weights, weight + sum);
            }
        }
    }
    UNROLLED for (int i = 0; fills_output && i < pixels; i++) {
        vector_store_next(out + i * run->out_step, outputs[i], lanes);
    }
}

WKI_INLINE void depthwise_tiles(bool fills_output, wki_depthwise_run run) {
    const int64_t whole = run.channels / LANES * LANES;
    int64_t pixel = 0;
    UNROLLED for (int pixels = DEPTHWISE_PIXELS; pixels > 0; pixels /= 2) {
        for (; pixel + pixels <= run.pixels; pixel += pixels) {
            wki_look_ahead(run.ahead, pixels * run.rows.count * run.columns.count * wki_divide_up(run.channels, LANES));
            for (int64_t channel = 0; channel < whole; channel += LANES) {
                depthwise_tile(pixels, fills_output, LANES, &run, pixel, channel);
            }
            if (whole < run.channels) {
                depthwise_tile(pixels, fills_output, run.channels % LANES, &run, pixel, whole);
            }
        }
    }
}

static void depthwise(const wki_depthwise_run *run) {
    run->start ? depthwise_tiles(true, *run) : depthwise_tiles(false, *run);
}

WKI_DEFINE_LOOPS(convolution) = {.lanes = LANES,
                                 .panel_columns = TILE_COLUMNS,
                                 .gather = gather,
                                 .scatter = scatter,
                                 .multiply = multiply,
                                 .add_up_rows = add_up_rows,
                                 .depthwise = depthwise};
