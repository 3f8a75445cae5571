/* Reading a table, and finding its columns and cells. */
#include "train/data/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/data/dataset.h"
#include "train/data/text.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_table_options, known_column);

enum { QUOTED_BYTES = 60, LISTED_BYTES = 400 }; /* how much of a cell, and of the names, a message shows */

wk_status wk_table_options_init(wk_table_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_table_options)WK_TABLE_DEFAULTS, "wk_table_options");
}

/* The start of a cell for a message: cut between characters, and with nothing that a terminal would obey. */
static wki_text excerpt(const char *cell) {
    wki_text result = {{0}};
    size_t size = 0;
    for (; cell[size] && (size < QUOTED_BYTES || (cell[size] & 0xC0) == 0x80); size++) {
        result.text[size] = (char)((unsigned char)cell[size] < ' ' ? '?' : cell[size]);
    }
    if (cell[size]) {
        memcpy(result.text + size, "...", sizeof "...");
    }
    return result;
}

wk_status wki_table_fail_at(const wk_table *table, int64_t row, int64_t column, const char *problem) {
    const char *cell = wki_table_at(table, row, column);
    const char *quote = cell[0] ? "'" : "";
    return wki_fail(WK_ERROR_FORMAT, "'%s', row %" PRId64 ", column %" PRId64 " ('%s'): %s%s%s %s", table->path,
                    table->rows[row].number, column + 1, excerpt(table->names[column]).text, quote,
                    cell[0] ? excerpt(cell).text : "the empty cell", quote, problem);
}

bool wki_is_missing_value(const char *cell) {
    static const char *const MARKS[] = {"",        "?",       "na",    "n/a",    "nan",   "null",   "<na>", "#n/a",
                                        "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", NULL};
    return wki_text_is_one_of(cell, MARKS);
}

static int compare_keys(const void *a, const void *b) {
    const wki_column_key *left = a;
    const wki_column_key *right = b;
    int order = strcmp(left->folded, right->folded);
    order = order ? order : strcmp(left->name, right->name);
    return order ? order : (left->column > right->column) - (left->column < right->column);
}

static void index_columns(wk_table *table) {
    size_t size = 0;
    for (size_t column = 0; column < table->width; column++) {
        size += strlen(table->names[column]) + 1;
    }
    table->keys = wki_alloc_array(table->width, sizeof *table->keys);
    char *folded = table->key_text = wki_alloc(size);
    if (!table->keys || !folded) {
        return;
    }
    for (size_t column = 0; column < table->width; column++) {
        wki_text_fold(table->names[column], folded);
        table->keys[column] = (wki_column_key){folded, table->names[column], column};
        folded += strlen(folded) + 1;
    }
    qsort(table->keys, table->width, sizeof *table->keys, compare_keys);
}

static void check_options(const wk_table_options *options) {
    char separator = options->separator;
    if ((unsigned char)separator >= 0x80 || (separator && strchr("\"\n\r", separator))) {
        wki_fail(WK_ERROR_ARGUMENT, "the separator must be an ASCII character other than a quote or a line end");
    } else if (options->decimal && options->decimal != '.' && options->decimal != ',') {
        wki_fail(WK_ERROR_ARGUMENT, "the decimal mark must be a point or a comma");
    } else if (options->header_row < WK_HEADER_NONE) {
        wki_fail(WK_ERROR_ARGUMENT, "the header cannot be row %" PRId64, options->header_row);
    }
}

static void read_into(wk_table *table, const char *path, const wk_table_options *options) {
    wki_data_file source = {0};
    table->path = wki_strdup(path);
    bool loaded =
        table->path && wki_data_file_open(&source, path, false) == WK_OK && wki_data_file_load(&source) == WK_OK;
    char *text = loaded ? wki_text_decode(&source) : NULL;
    wki_data_file_close(&source);
    if (!text || wki_csv_parse(&table->csv, text, options->separator, path) || wki_table_find_layout(table, options)) {
        return;
    }
    index_columns(table);
    table->decimal = options->decimal;
    if (!table->decimal) {
        wki_table_find_decimal(table);
    }
}

wk_table *wk_table_read(const char *path, const wk_table_options *options) {
    bool entered = wki_enter("table_read", WKI_CALLER);
    wk_table_options chosen = WK_TABLE_DEFAULTS;
    if (wki_data_ready(path, "the path") && wki_options_read(&chosen, options, "wk_table_options") == WK_OK) {
        check_options(&chosen);
    }
    wk_table *table = wk_error() ? NULL : wki_alloc_zeroed(1, sizeof *table);
    if (table) {
        read_into(table, path, &chosen);
    }
    if (wk_error()) {
        wk_table_free(table);
        table = NULL;
    }
    wki_leave(entered);
    return table;
}

void wk_table_free(wk_table *table) {
    if (table) {
        wki_csv_free(&table->csv);
        wki_free(table->path);
        wki_free((void *)table->names);
        wki_free(table->keys);
        wki_free(table->key_text);
        wki_free(table);
    }
}

int64_t wk_table_len(const wk_table *table) {
    if (!table) {
        wk_error_set(WK_ERROR_ARGUMENT, "table_len(): the table is NULL");
    }
    return table ? table->length : 0;
}

wk_strings wk_table_columns(const wk_table *table) {
    if (!table) {
        wk_error_set(WK_ERROR_ARGUMENT, "table_columns(): the table is NULL");
    }
    return table ? (wk_strings){table->names, table->width} : WK_NO_STRINGS;
}

static void fail_no_column(const wk_table *table, const char *name) {
    char list[LISTED_BYTES + 2 * sizeof(wki_text)] = "";
    size_t size = 0;
    size_t column = 0;
    for (; column < table->width && size < LISTED_BYTES; column++) {
        size += (size_t)snprintf(list + size, sizeof list - size, "%s'%s'", column ? ", " : "",
                                 excerpt(table->names[column]).text);
    }
    wki_fail(WK_ERROR_NOT_FOUND, "'%s' has no column '%s'. Its columns are %s%s", table->path, name, list,
             column < table->width ? " and more" : "");
}

/* The first key that is not below `key`. */
static const wki_column_key *lower_bound(const wk_table *table, wki_column_key key) {
    size_t low = 0;
    for (size_t high = table->width; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_keys(&table->keys[middle], &key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return table->keys + low;
}

static int64_t find_folded(const wk_table *table, const char *name, const char *folded) {
    const wki_column_key *end = table->keys + table->width;
    const wki_column_key *key = lower_bound(table, (wki_column_key){folded, name, 0});
    bool exact = key < end && strcmp(key->name, name) == 0;
    if (!exact) {
        key = lower_bound(table, (wki_column_key){folded, "", 0});
    }
    if (key == end || strcmp(key->folded, folded) != 0) {
        fail_no_column(table, name);
        return -1;
    }
    if (key + 1 < end && strcmp(exact ? key[1].name : key[1].folded, exact ? name : folded) == 0) {
        wki_fail(WK_ERROR_FORMAT, "'%s': '%s' could mean column %zu or column %zu. Give them different names",
                 table->path, name, key[0].column + 1, key[1].column + 1);
        return -1;
    }
    return (int64_t)key->column;
}

int64_t wk_table_find_column(const wk_table *table, const char *name) {
    bool entered = wki_enter("table_find_column", WKI_CALLER);
    int64_t column = -1;
    char *folded = wki_data_ready(table, "the table") && wki_data_ready(name, "the name") ? wki_strdup(name) : NULL;
    if (folded) {
        wki_text_fold(name, folded);
        column = find_folded(table, name, folded);
    }
    wki_free(folded);
    wki_leave(entered);
    return column;
}

const char *wk_table_cell(const wk_table *table, int64_t row, int64_t column) {
    bool entered = wki_enter("table_cell", WKI_CALLER);
    const char *cell = NULL;
    if (wki_data_ready(table, "the table")) {
        if (row < 0 || row >= table->length || column < 0 || (size_t)column >= table->width) {
            wki_fail(WK_ERROR_INDEX, "there is no cell (%" PRId64 ", %" PRId64 ") in %" PRId64 " rows of %zu columns",
                     row, column, table->length, table->width);
        } else {
            cell = wki_table_at(table, row, column);
        }
    }
    wki_leave(entered);
    return cell;
}
