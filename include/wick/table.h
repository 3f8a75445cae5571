/* CSV and TSV tables, as people and spreadsheets save them. docs/data.md lists what is recognised.
 *
 * A table is held in memory as UTF-8 text, with spaces trimmed from each cell. A column is found by its exact name or,
 * failing that, with letter case, spaces, "_" and "-" disregarded. A message about a cell gives its row as a
 * spreadsheet counts them, and its column. */
#ifndef WICK_TABLE_H
#define WICK_TABLE_H

#include <stdio.h>
#include <wick/error.h>

typedef struct wk_table wk_table;

enum { WK_HEADER_AUTO = 0, WK_HEADER_NONE = -1 };

typedef struct wk_table_options {
    size_t size;
    char separator; /* 0 finds it: a comma, a semicolon, a tab or "|" */
    char decimal;   /* '.' or ','; 0 finds it, and refuses a number that could be read both ways */
    /* The row, counted from 1, that names the columns; those above it are skipped. With WK_HEADER_NONE the columns are
     * named "1", "2" and so on. */
    int64_t header_row;
    const char *known_column; /* a name that the header should hold, which helps WK_HEADER_AUTO past titles; or NULL */
} wk_table_options;
#define WK_TABLE_DEFAULTS \
    { sizeof(wk_table_options), 0, 0, WK_HEADER_AUTO, NULL }
WK_API wk_status wk_table_options_init(wk_table_options *options, size_t size);

/* The file may be gzipped or a pipe. A table with no row of data is refused. */
WK_API wk_table *wk_table_read(const char *path, const wk_table_options *options);
WK_API void wk_table_free(wk_table *table);

/* The rows of data, and the columns' names, which last as long as the table. A column with no name has "". */
WK_API int64_t wk_table_len(const wk_table *table);
WK_API wk_strings wk_table_columns(const wk_table *table);
/* A column's place among them; -1, with WK_ERROR_NOT_FOUND and a list of the names, if there is none. */
WK_API int64_t wk_table_find_column(const wk_table *table, const char *name);

/* A cell, by its row of data and its column, both counted from 0. It lasts as long as the table. */
WK_API const char *wk_table_cell(const wk_table *table, int64_t row, int64_t column);
/* Whether a column holds words: none of its cells is a number, and most do not start like one, as "5 kg" does. */
WK_API bool wk_table_is_text(const wk_table *table, int64_t column);

/* The named columns as [rows, columns.n], in float32 or float64. "true" and "false" are 1 and 0. A cell that is empty,
 * is not a finite number or does not fit the dtype is an error. */
WK_API wk_tensor *wk_table_numbers(const wk_table *table, wk_strings columns, wk_dtype dtype);

/* The distinct labels in a column: whole numbers first, by value, then the others by their bytes. An empty cell, or a
 * mark for a missing value such as NA or #N/A, is an error. */
WK_API wk_strings wk_table_classes(const wk_table *table, const char *column);
/* Each row's label as its int64 place in `classes`. A label that is not among them is an error. */
WK_API wk_tensor *wk_table_targets(const wk_table *table, const char *column, wk_strings classes);

/* Writes `label` as one CSV field, quoted if need be. Where a spreadsheet would take it for a formula or a date, or
 * respell it ("=A1", "1-2", "007"), it gets an apostrophe in front, which the two calls above take off again. */
WK_API wk_status wk_csv_write_label(FILE *file, const char *label);

#endif
