/* Fuzzes the table reader: encodings, CSV syntax, the search for the header, numbers and labels. */
#include <math.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

enum { MAX_COLUMNS = 4 };

static void read_column(const wk_table *table, int64_t column) {
    const char *name = wk_table_columns(table).v[column];
    int64_t found = wk_table_find_column(table, name);
    fuzz_require(found == column || wk_error() == WK_ERROR_FORMAT); /* two columns of one name */
    wk_tensor *numbers = wk_table_numbers(table, (wk_strings){&name, 1}, WK_F32);
    fuzz_require(!numbers || !wk_table_is_text(table, column));
    for (int64_t row = 0; numbers && row < wk_table_len(table); row++) {
        fuzz_require(isfinite(((const float *)wk_data_ptr(numbers))[row]));
    }
    wk_error_clear();

    wk_strings classes = wk_table_classes(table, name);
    wk_tensor *targets = wk_table_targets(table, name, classes);
    fuzz_require(targets || classes.n == 0 || wk_error() == WK_ERROR_MEMORY);
    for (int64_t row = 0; targets && row < wk_table_len(table); row++) {
        const char *label = classes.v[((const int64_t *)wk_data_ptr(targets))[row]];
        const char *cell = wk_table_cell(table, row, column);
        fuzz_require(strcmp(cell, label) == 0 || (cell[0] == '\'' && strcmp(cell + 1, label) == 0));
    }
    wk_error_clear();
}

static void read_table(const char *path) {
    const wk_table_options variants[] = {
        WK_TABLE_DEFAULTS,
        {.size = sizeof(wk_table_options), .known_column = "Kind"},
        {.size = sizeof(wk_table_options), .header_row = WK_HEADER_NONE},
        {.size = sizeof(wk_table_options), .separator = ' ', .decimal = ',', .header_row = 2},
    };
    for (size_t i = 0; i < sizeof variants / sizeof variants[0]; i++) {
        wk_table *table = wk_table_read(path, &variants[i]);
        for (size_t column = 0; table && column < wk_table_columns(table).n && column < MAX_COLUMNS; column++) {
            read_column(table, (int64_t)column);
        }
        wk_table_free(table);
        wk_error_clear();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_file(data, size, read_table);
}
