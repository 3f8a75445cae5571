/* A table's cells as numbers. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <wick/tensor.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/data/dataset.h"
#include "train/data/number.h"
#include "train/data/table.h"
#include "train/data/text.h"

enum { SETTLED_BY_A_VOTE = 10 }; /* so that one stray "1,2" cannot make thousands of a whole table of 1.234s */

static const char *const TRUE_WORDS[] = {"true", NULL};
static const char *const FALSE_WORDS[] = {"false", NULL};

/* A number that only one mark can read, such as 0.125 or 12,5, is a vote for it. 1.234 could be either. With no vote,
 * semicolons suggest decimal commas, which is why spreadsheets write them. */
void wki_table_find_decimal(wk_table *table) {
    int64_t lead_of_points = 0;
    int64_t undecided = 0;
    for (int64_t row = 0; row < table->length; row++) {
        for (int64_t column = 0; column < (int64_t)table->width; column++) {
            const char *cell = wki_table_at(table, row, column);
            if (strpbrk(cell, ".,")) {
                bool with_point = wki_parse_number(cell, '.', NULL);
                bool with_comma = wki_parse_number(cell, ',', NULL);
                lead_of_points += with_point - with_comma;
                undecided += with_point && with_comma;
            }
        }
    }
    table->decimal_guessed = llabs(lead_of_points) * SETTLED_BY_A_VOTE < undecided;
    table->decimal = lead_of_points < 0 || (lead_of_points == 0 && table->csv.separator == ';') ? ',' : '.';
}

/* Returns what is wrong with the cell, or NULL. */
static const char *read_number(const wk_table *table, const char *cell, wk_dtype dtype, double *value) {
    char other = table->decimal == '.' ? ',' : '.';
    if (wki_parse_number(cell, table->decimal, value)) {
        if (table->decimal_guessed && strchr(cell, other) && wki_parse_number(cell, other, NULL)) {
            return "could have decimals or thousands, and the other numbers do not settle it. Say which the decimal "
                   "mark is";
        }
        if (isinf(dtype == WK_F32 ? (float)*value : *value)) {
            return dtype == WK_F32 ? "is too large for float32" : "is too large for float64";
        }
        return NULL;
    }
    *value = wki_text_is_one_of(cell, TRUE_WORDS);
    if (*value == 1 || wki_text_is_one_of(cell, FALSE_WORDS)) {
        return NULL;
    }
    if (wki_is_missing_value(cell)) {
        return "is a missing value. Fill it in, or delete the row";
    }
    if (wki_parse_number(cell, other, NULL)) {
        return table->decimal == '.' ? "has a decimal comma, but the table is read with decimal points"
                                     : "has a decimal point, but the table is read with decimal commas";
    }
    return "is not a number";
}

static void fill(const wk_table *table, const int64_t *columns, size_t count, wk_tensor *t) {
    wk_dtype dtype = wk_dtype_of(t);
    void *out = wk_data_ptr(t);
    for (int64_t row = 0; row < table->length; row++) {
        for (size_t i = 0; i < count; i++) {
            double value = 0;
            const char *problem = read_number(table, wki_table_at(table, row, columns[i]), dtype, &value);
            if (problem) {
                wki_table_fail_at(table, row, columns[i], problem);
                return;
            }
            if (dtype == WK_F32) {
                ((float *)out)[(size_t)row * count + i] = (float)value;
            } else {
                ((double *)out)[(size_t)row * count + i] = value;
            }
        }
    }
}

wk_tensor *wk_table_numbers(const wk_table *table, wk_strings columns, wk_dtype dtype) {
    bool entered = wki_enter("table_numbers", WKI_CALLER);
    if (dtype != WK_F32 && dtype != WK_F64) {
        wki_fail(WK_ERROR_DTYPE, "the dtype must be float32 or float64, not %s", wk_dtype_name(dtype));
    }
    bool ready = wki_data_ready(table, "the table") && (columns.n == 0 || wki_data_ready(columns.v, "the list"));
    int64_t *places = ready ? wki_alloc_array(columns.n, sizeof *places) : NULL;
    for (size_t i = 0; places && i < columns.n; i++) {
        places[i] = wk_table_find_column(table, columns.v[i]);
    }
    wk_tensor *t = places ? wk_empty(WK_INTS(table->length, (int64_t)columns.n), dtype, WK_CPU) : NULL;
    if (t) {
        fill(table, places, columns.n, t);
    }
    wki_free(places);
    wki_leave(entered);
    return wk_error() ? NULL : t;
}

bool wk_table_is_text(const wk_table *table, int64_t column) {
    bool entered = wki_enter("table_is_text", WKI_CALLER);
    bool is_text = wk_table_cell(table, 0, column) != NULL;
    int64_t lead_of_words = 0;
    for (int64_t row = 0; is_text && row < table->length; row++) {
        const char *cell = wki_table_at(table, row, column);
        is_text = !wki_parse_number(cell, '.', NULL) && !wki_parse_number(cell, ',', NULL) &&
                  !wki_text_is_one_of(cell, TRUE_WORDS) && !wki_text_is_one_of(cell, FALSE_WORDS);
        lead_of_words += wki_is_missing_value(cell) ? 0 : wki_starts_like_number(cell) ? -1 : 1;
    }
    wki_leave(entered);
    return is_text && lead_of_words > 0;
}
