/* Convolution's micro-kernel, and the copies that feed it. */
#include "core/cpu/convolution_loops.h"
#include "core/cpu/loops/tiles.h"

enum {
    /* A shorter slice spends too much of its time starting and finishing tiles. */
    MIN_SLICE = 48,
    /* The processor does not foresee rows that are a cache line long and far apart. */
    PREFETCHED_ROWS = 32
};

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

/* Most rows are short, so the part that fills whole vectors goes in pieces whose length the compiler knows. */
WKI_INLINE void move_row(direction way, bool narrow, wki_value *values, const wki_listed_rows *list, int64_t offset) {
    int64_t column = 0;
    for (; list->column_stride == 1 && column + TILE_COLUMNS <= list->columns; column += TILE_COLUMNS) {
        if (narrow) {
            INDEPENDENT for (int i = 0; i < TILE_COLUMNS; i++) {
                move_value(way, narrow, values + column + i, list->data, offset + column + i);
            }
        } else {
            UNROLLED for (int64_t v = 0; v < TILE_VECTORS; v++) {
                wki_value *value = values + column + v * LANES;
                wki_value *element = (wki_value *)list->data + offset + column + v * LANES;
                vector_store(way == GATHER ? value : element, vector_load(way == GATHER ? element : value));
            }
        }
    }
    for (; column < list->columns; column++) {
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
    const bool may_transpose = !narrow && list.column_stride != 1 && list.columns % LANES == 0;
    for (int64_t row = 0; row < list.rows;) {
        if (may_transpose && row + strip <= list.rows && are_neighbours(list.offsets + row, strip)) {
            move_transposed(way, values + row * pitch, pitch, &list, list.offsets[row]);
            row += strip;
            continue;
        }
        if (!may_transpose && list.columns > 1 && row + PREFETCHED_ROWS < list.rows) {
            int64_t offset = wki_max(0, list.offsets[row + PREFETCHED_ROWS]);
            __builtin_prefetch(list.data + offset * (int64_t)(narrow ? sizeof(uint16_t) : sizeof(wki_value)));
        }
        if (way == GATHER && list.offsets[row] < 0) {
            memset(values + row * pitch, 0, (size_t)list.columns * sizeof(wki_value));
        } else {
            move_row(way, narrow, values + row * pitch, &list, list.offsets[row]);
        }
        row++;
    }
}

WKI_INLINE wki_listed_rows contiguous(const wki_listed_rows *list, int64_t columns) {
    return (wki_listed_rows){list->data, list->dtype, list->offsets, list->rows, columns, 1};
}

/* The branches differ only in what the compiler knows of a row, which for a short one is most of its cost. */
WKI_INLINE void move(direction way, bool narrow, wki_value *values, int64_t pitch, const wki_listed_rows *list) {
    if (list->columns == 1) {
        move_rows(way, narrow, values, pitch, contiguous(list, 1));
    } else if (list->column_stride == 1 && list->columns == TILE_COLUMNS) {
        move_rows(way, narrow, values, pitch, contiguous(list, TILE_COLUMNS));
    } else if (list->column_stride == 1) {
        move_rows(way, narrow, values, pitch, contiguous(list, list->columns));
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

WKI_INLINE wki_value *out_row(const wki_listed_product *p, int64_t row) {
    return (wki_value *)p->out + (p->out_rows ? p->out_rows[row] : row * TILE_COLUMNS);
}

/* The tile that starts at row `first`. With the first three arguments constant, its sums are registers. */
WKI_INLINE void multiply_tile(int rows, int vectors, bool a_has_columns, const wki_listed_product *p, int64_t first) {
    const wki_value *a[TILE_ROWS];
    vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) {
        a[r] = (const wki_value *)p->a + p->a_rows[first + r];
        __builtin_prefetch(out_row(p, first + r), 1);
        UNROLLED for (int v = 0; v < vectors; v++) {
            sums[r][v] = vector_of(0);
        }
    }
    const wki_value *b = p->b;
    for (const int64_t *step = p->a_steps, *end = step + p->steps; step < end; step++, b += TILE_COLUMNS) {
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int64_t v = 0; v < vectors; v++) {
                vector factor = a_has_columns ? vector_load(&a[r][*step + v * LANES]) : vector_of(a[r][*step]);
                sums[r][v] = vector_multiply_add(factor, vector_load(b + v * LANES), sums[r][v]);
            }
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        wki_value *out = out_row(p, first + r);
        const wki_value *addend = p->start ? p->start : out;
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            vector_store(out + v * LANES, sums[r][v] + vector_load(addend + v * LANES));
        }
    }
}

WKI_INLINE void multiply_tiles(int vectors, bool a_has_columns, wki_listed_product p) {
    for (int64_t row = 0, rows = 0; row < p.rows; row += rows) {
        rows = next_tile_rows(p.rows - row);
        /* Unrolled, this is a switch over a micro-kernel for each height. */
        UNROLLED for (int height = TILE_ROWS; height > 0; height--) {
            if (rows == height) {
                multiply_tile(height, vectors, a_has_columns, &p, row);
            }
        }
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
        slice.b = (const wki_value *)whole->b + done * TILE_COLUMNS;
        if (slice.a_has_columns) {
            slice.columns > LANES ? multiply_tiles(TILE_VECTORS, true, slice) : multiply_tiles(1, true, slice);
        } else {
            slice.columns > LANES ? multiply_tiles(TILE_VECTORS, false, slice) : multiply_tiles(1, false, slice);
        }
        slice.start = NULL;
        done += length;
    } while (done < whole->steps);
}

WKI_DEFINE_LOOPS(convolution) = {
    .lanes = LANES, .panel_columns = TILE_COLUMNS, .gather = gather, .scatter = scatter, .multiply = multiply};
