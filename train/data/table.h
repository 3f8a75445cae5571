/* What a table is inside. */
#ifndef WICK_TRAIN_DATA_TABLE_H
#define WICK_TRAIN_DATA_TABLE_H

#include <wick/table.h>

#include "train/data/csv.h"

typedef struct {
    const char *folded, *name;
    size_t column;
} wki_column_key;

struct wk_table {
    char *path;
    wki_csv csv;
    const wki_csv_row *rows; /* those of data, among the CSV's */
    int64_t length;
    size_t width;
    const char **names;
    wki_column_key *keys; /* sorted, to find a column among thousands */
    char *key_text;
    char decimal;         /* '.' or ',' */
    bool decimal_guessed; /* too few numbers show which it is, nor did the caller say */
};

/* Picks the header among the CSV's rows, and sets the table's rows, width and names. */
wk_status wki_table_find_layout(wk_table *table, const wk_table_options *options);
/* Sets the decimal mark from the numbers in those rows. */
void wki_table_find_decimal(wk_table *table);

static inline const char *wki_table_at(const wk_table *table, int64_t row, int64_t column) {
    return wki_csv_cell(&table->csv, &table->rows[row], (size_t)column);
}

/* Raises WK_ERROR_FORMAT: the file, row and column, the cell's text unless it is empty, and then `problem`. */
wk_status wki_table_fail_at(const wk_table *table, int64_t row, int64_t column, const char *problem);

/* Whether the cell is empty, or holds what programs write for a missing value. */
bool wki_is_missing_value(const char *cell);

#endif
