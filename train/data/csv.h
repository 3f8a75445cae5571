/* The syntax of CSV: text becomes rows of cells, with no regard yet to what they mean. */
#ifndef WICK_TRAIN_DATA_CSV_H
#define WICK_TRAIN_DATA_CSV_H

#include <wick/error.h>

typedef struct {
    char *text;        /* its cells, each with a NUL after it */
    size_t first_cell; /* in the list of offsets */
    uint32_t cells;
    uint32_t filled; /* the cells that are not empty */
    int64_t number;  /* as a spreadsheet counts rows, from 1 */
} wki_csv_row;

typedef struct {
    char *text;
    char separator;
    wki_csv_row *rows; /* those with something in them */
    size_t row_count;
    uint32_t *offsets; /* of each cell in its row's text */
} wki_csv;

/* Takes over decoded text (text.h), even on failure, and splits it in place. A separator of 0 is found from the text.
 * Free the result after a failure too. */
wk_status wki_csv_parse(wki_csv *csv, char *text, char separator, const char *path);
void wki_csv_free(wki_csv *csv);

/* "" beyond the row's end. */
static inline const char *wki_csv_cell(const wki_csv *csv, const wki_csv_row *row, size_t column) {
    return column < row->cells ? row->text + csv->offsets[row->first_cell + column] : "";
}

#endif
