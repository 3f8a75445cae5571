/* Telling a table's header and data from the titles, comments and empty columns around them. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/data/number.h"
#include "train/data/table.h"
#include "train/data/text.h"

enum {
    SAMPLE_ROWS = 100,    /* the header is among these, and they show how full a row of data is */
    NUMBER_NAME_SIZE = 12 /* a column's number as its name */
};

static size_t sample_size(const wki_csv *csv) {
    return csv->row_count < SAMPLE_ROWS ? csv->row_count : SAMPLE_ROWS;
}

static size_t count_numbers(const wki_csv *csv, const wki_csv_row *row) {
    size_t numbers = 0;
    for (size_t column = 0; column < row->cells; column++) {
        const char *cell = wki_csv_cell(csv, row, column);
        numbers += wki_parse_number(cell, '.', NULL) || wki_parse_number(cell, ',', NULL);
    }
    return numbers;
}

/* The name as NumPy's savetxt writes it too, behind "# ". */
static const char *name_in(const wki_csv *csv, const wki_csv_row *header, size_t column) {
    const char *cell = wki_csv_cell(csv, header, column);
    return column == 0 && strncmp(cell, "# ", 2) == 0 ? cell + 2 : cell;
}

static bool has_name(const wki_csv *csv, const wki_csv_row *row, const char *folded_name) {
    bool found = false;
    for (size_t column = 0; column < row->cells && !found && !wk_error(); column++) {
        char *folded = wki_strdup(name_in(csv, row, column));
        if (folded) {
            wki_text_fold(name_in(csv, row, column), folded);
            found = strcmp(folded, folded_name) == 0;
        }
        wki_free(folded);
    }
    return found;
}

/* A header is about as full as a typical row of data, and a title is not. One name may be lacking, above an index. */
static uint32_t least_header_cells(const wki_csv *csv) {
    uint32_t typical = 0;
    size_t typical_rows = 0;
    for (size_t i = sample_size(csv) / 2; i < sample_size(csv); i++) {
        size_t same = 0;
        for (size_t j = sample_size(csv) / 2; j <= i; j++) {
            same += csv->rows[j].filled == csv->rows[i].filled;
        }
        if (same > typical_rows || (same == typical_rows && csv->rows[i].filled > typical)) {
            typical = csv->rows[i].filled;
            typical_rows = same;
        }
    }
    return typical > 2 ? typical - 1 : typical;
}

static const wki_csv_row *find_row_naming(const wki_csv *csv, const char *name, uint32_t least) {
    const wki_csv_row *found = NULL;
    char *folded = wki_strdup(name);
    if (folded) {
        wki_text_fold(name, folded);
    }
    for (size_t i = 0; folded && i < sample_size(csv) && !found; i++) {
        if (csv->rows[i].filled >= least && has_name(csv, &csv->rows[i], folded)) {
            found = &csv->rows[i];
        }
    }
    wki_free(folded);
    return found;
}

/* A title, or a row of group names, can be as full as a header. It gives way to a row of words above rows of numbers,
 * if that is set off from it, has another width, or fills its gaps. */
static bool is_title(const wki_csv *csv, const wki_csv_row *row, uint32_t least) {
    const wki_csv_row *next = row + 1;
    const wki_csv_row *end = csv->rows + csv->row_count;
    if (row->filled < least || end - next < 2) {
        return row->filled < least;
    }
    bool stands_apart = next->number > row->number + 1 || next->cells != row->cells;
    bool has_gaps = row->text[0] && next->filled > row->filled;
    return (stands_apart || has_gaps) && count_numbers(csv, next) == 0 && count_numbers(csv, end - 1) > 0;
}

static const wki_csv_row *find_header(const wk_table *table, const wk_table_options *options) {
    const wki_csv *csv = &table->csv;
    const wki_csv_row *row = csv->rows;
    if (options->header_row != WK_HEADER_AUTO) {
        while (row < csv->rows + csv->row_count - 1 && row->number < options->header_row) {
            row++;
        }
        if (row->number != options->header_row) {
            wki_fail(WK_ERROR_FORMAT, "'%s' has nothing in row %" PRId64 ", which was to be its header", table->path,
                     options->header_row);
        }
        return row;
    }
    uint32_t least = least_header_cells(csv);
    const wki_csv_row *named = options->known_column ? find_row_naming(csv, options->known_column, least) : NULL;
    if (named && (named == csv->rows || count_numbers(csv, named) < named->filled)) {
        return named;
    }
    while (row < csv->rows + sample_size(csv) - 1 && is_title(csv, row, least)) {
        row++;
    }
    /* Names may be numbers, such as years, but then most columns of the row below are numbers too: it cannot be told.
     */
    if (count_numbers(csv, row) * 2 >= row->filled) {
        wki_fail(WK_ERROR_FORMAT,
                 "'%s' seems to have no header: row %" PRId64 " holds numbers. Add a row that names the columns, or "
                 "say which row the header is",
                 table->path, row->number);
    }
    return row;
}

/* Drops comment lines from the data, and finds the width: a column past the last name or value does not count. */
static void measure_rows(wk_table *table, const wki_csv_row *header) {
    wki_csv *csv = &table->csv;
    wki_csv_row *first = csv->rows + (header ? header - csv->rows + 1 : 0);
    bool has_columns = (header ? header : &csv->rows[csv->row_count - 1])->cells > 1;
    for (const wki_csv_row *row = first; row < csv->rows + csv->row_count; row++) {
        if (!(has_columns && row->cells == 1 && row->text[0] == '#')) {
            first[table->length++] = *row;
        }
    }
    table->rows = first;
    const wki_csv_row *model = header ? header : first;
    for (const wki_csv_row *row = model; row < first + table->length; row++) {
        for (size_t column = table->width; column < row->cells && column < model->cells; column++) {
            table->width = wki_csv_cell(csv, row, column)[0] ? column + 1 : table->width;
        }
    }
}

static wk_status check_row(const wk_table *table, const wki_csv_row *row, const wki_csv_row *model) {
    size_t cells = row->cells;
    while (cells > table->width && !wki_csv_cell(&table->csv, row, cells - 1)[0]) {
        cells--;
    }
    /* A value under no name at the end of the header is a row that has slipped, as after an unquoted "1,5". */
    bool slipped = cells == table->width && row->cells > model->cells && !table->names[cells - 1][0];
    if (cells == table->width && !slipped) {
        return WK_OK;
    }
    return wki_fail(WK_ERROR_FORMAT,
                    "'%s', row %" PRId64 " has %" PRIu32 " cell%s, but row %" PRId64 " has %" PRIu32 ". %s",
                    table->path, row->number, row->cells, row->cells == 1 ? "" : "s", model->number, model->cells,
                    cells < table->width ? "A value is missing, or the row is not data"
                                         : "Put quotes around a value that holds the separator");
}

static void check_no_totals(const wk_table *table) {
    static const char *const TOTALS[] = {"total", "totals", "total:", "grand total", "sum", NULL};
    int64_t row = 0;
    while (row < table->length && !wki_text_is_one_of(wki_table_at(table, row, 0), TOTALS)) {
        row++;
    }
    if (row > 0 && row == table->length - 1) {
        wki_table_fail_at(table, row, 0, "marks a row of totals, which is not data. Delete that row");
    }
}

static void name_columns(wk_table *table, const wki_csv_row *header) {
    table->names = wki_alloc_array(table->width, sizeof *table->names + (header ? 0 : NUMBER_NAME_SIZE));
    for (size_t column = 0; table->names && column < table->width; column++) {
        if (header) {
            table->names[column] = name_in(&table->csv, header, column);
        } else {
            char *name = (char *)(table->names + table->width) + column * NUMBER_NAME_SIZE;
            snprintf(name, NUMBER_NAME_SIZE, "%" PRIu32, (uint32_t)column + 1);
            table->names[column] = name;
        }
    }
}

wk_status wki_table_find_layout(wk_table *table, const wk_table_options *options) {
    if (table->csv.row_count == 0) {
        return wki_fail(WK_ERROR_FORMAT, "'%s' is empty", table->path);
    }
    const wki_csv_row *header = options->header_row == WK_HEADER_NONE ? NULL : find_header(table, options);
    measure_rows(table, header);
    if (table->length == 0) {
        wki_fail(WK_ERROR_FORMAT, "'%s' has no row of data below its header", table->path);
    }
    name_columns(table, header);
    for (int64_t row = 0; row < table->length && !wk_error(); row++) {
        check_row(table, &table->rows[row], header ? header : table->rows);
    }
    if (!wk_error()) {
        check_no_totals(table);
    }
    return wk_error();
}
