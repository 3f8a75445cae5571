/* Finding the parts of a matrix, and copying one into the order in which a micro-kernel reads it. */
#ifndef WICK_CORE_CPU_LOOPS_MATRIX_H
#define WICK_CORE_CPU_LOOPS_MATRIX_H

#include "core/cpu/loops/vector.h"

enum {
    /* The values in a cache line. */
    LINE_VALUES = 64 / sizeof(wki_value),
    /* The processor does not foresee short rows that are far apart. */
    ROWS_AHEAD = 8
};

WKI_INLINE wki_value *element_at(wki_matrix matrix, int64_t row, int64_t column) {
    return (wki_value *)matrix.data + row * matrix.row_stride + column * matrix.column_stride;
}

/* The part from that row and column on. */
WKI_INLINE wki_matrix corner(wki_matrix matrix, int64_t row, int64_t column) {
    matrix.data = matrix.data ? element_at(matrix, row, column) : NULL;
    return matrix;
}

/* For contiguous columns, where there are at most LANES of them and of the rows. */
WKI_INLINE void pack_corner(wki_value *restrict packed, int64_t pitch, wki_matrix from, int64_t rows, int64_t columns) {
    wki_value square[LANES * LANES];
    NOT_UNROLLED for (int64_t column = 0; column < LANES; column++) {
        vector values = column < columns ? vector_load_first(element_at(from, 0, column), rows) : vector_of(0);
        vector_store(square + column * LANES, values);
    }
    NOT_UNROLLED for (int64_t row = 0; row < rows; row += STRIP) {
        vector turned[STRIP];
        vector_transpose(turned, square + row, LANES);
        UNROLLED for (int i = 0; i < STRIP; i++) {
            if (row + i < rows) {
                vector_store(packed + (row + i) * pitch, turned[i]);
            }
        }
    }
}

/* Turns each row of up to LANES columns into a vector, padded with zeros. The vectors are `pitch` apart. */
static void pack_lanes(wki_value *restrict packed, int64_t pitch, wki_matrix from, int64_t rows, int64_t columns) {
    int64_t row = 0;
    if (from.column_stride == 1) {
        for (; row < rows; row++) {
            vector_store(packed + row * pitch, vector_load_first(element_at(from, row, 0), columns));
        }
    } else if (from.row_stride == 1) {
        for (; columns == LANES && row + STRIP <= rows; row += STRIP) {
            vector turned[STRIP];
            vector_transpose(turned, element_at(from, row, 0), from.column_stride);
            UNROLLED for (int i = 0; i < STRIP; i++) {
                vector_store(packed + (row + i) * pitch, turned[i]);
            }
        }
        for (; row < rows; row += LANES) {
            pack_corner(packed + row * pitch, pitch, corner(from, row, 0), wki_min(LANES, rows - row), columns);
        }
    } else {
        for (; row < rows; row++) {
            vector_store(packed + row * pitch, vector_of(0));
            NOT_UNROLLED for (int64_t column = 0; column < columns; column++) {
                packed[row * pitch + column] = *element_at(from, row, column);
            }
        }
    }
}

/* Copies `from` [rows, columns] into successive panels [rows, width]. `width` is a constant, of whole vectors. */
WKI_INLINE void pack(int64_t width, wki_value *restrict packed, wki_matrix from, int64_t rows, int64_t columns) {
    const int64_t in_whole_rows = from.column_stride == 1 ? columns / width * width : 0;
    for (int64_t row = 0; row < rows && in_whole_rows > 0; row++) {
        for (int64_t column = 0; column < in_whole_rows; column += width) {
            const wki_value *source = element_at(from, row, 0) + column;
            UNROLLED for (int64_t i = 0; i < width; i += LANES) {
                if (i % LINE_VALUES == 0) {
                    __builtin_prefetch(source + ROWS_AHEAD * from.row_stride + i);
                }
                vector_store(packed + column * rows + row * width + i, vector_load(source + i));
            }
        }
    }
    for (int64_t column = in_whole_rows; column < columns; column += LANES) {
        pack_lanes(packed + column / width * width * rows + column % width, width, corner(from, 0, column), rows,
                   wki_min(LANES, columns - column));
    }
}

#endif
