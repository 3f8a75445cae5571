/* Tables: choosing a user's columns, and holding out rows to test on. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "inputs.h"

static const double DEFAULT_HOLDOUT = 0.2;

enum { MAX_WARNINGS = 5, MESSAGE_SIZE = 2048 };

/* The library's message about a table says what is wrong. This adds which flags bear on it. */
static void suggest(const char *advice) {
    char message[MESSAGE_SIZE];
    if (wk_error() == WK_ERROR_FORMAT) {
        snprintf(message, sizeof message, "%s", wk_error_message());
        wk_error_clear();
        wk_error_set(WK_ERROR_FORMAT, "%s.\n%s", message, advice);
    }
}

static wk_table *read_table(const classify_flags *flags, const char *path, const char *known_column) {
    wk_table_options options = flags->table;
    options.known_column = known_column;
    wk_table *table = wk_table_read(path, &options);
    suggest("If the table's layout was mistaken, give --separator or --header-row.");
    return table;
}

static wk_tensor *read_numbers(const wk_table *table, wk_strings columns, const char *advice) {
    if (wk_error()) {
        return NULL;
    }
    wk_tensor *numbers = wk_table_numbers(table, columns, WK_F64);
    suggest(advice);
    return numbers;
}

static int compare_names(const void *a, const void *b) {
    const char *left = *(const char *const *)a;
    const char *right = *(const char *const *)b;
    int order = strcasecmp(left, right);
    return order ? order : strcmp(left, right);
}

static bool is_empty(const wk_table *table, int64_t column) {
    int64_t row = 0;
    while (row < wk_table_len(table) && !wk_error() && !wk_table_cell(table, row, column)[0]) {
        row++;
    }
    return row == wk_table_len(table);
}

/* Why a column is no input, or NULL. One that mixes numbers and text stays in, so that its first bad cell is named. */
static const char *reason_to_leave_out(const wk_table *table, int64_t column) {
    if (!wk_table_columns(table).v[column][0]) {
        return "it has no name";
    }
    return is_empty(table, column) ? "it is empty" : wk_table_is_text(table, column) ? "it holds text" : NULL;
}

/* They are sorted by name, so that the order of the table's columns does not change the result. */
static wk_strings choose_columns(const classify_flags *flags, const wk_table *table, int64_t label) {
    wk_strings all = wk_table_columns(table);
    const char **chosen = scope_memory(all.n, sizeof *chosen);
    bool *ignored = scope_memory(all.n, sizeof *ignored);
    for (size_t i = 0; ignored && i < flags->ignored_count; i++) {
        int64_t column = wk_table_find_column(table, flags->ignored[i]);
        ignored[column < 0 ? label : column] = true;
    }
    size_t count = 0;
    for (int64_t column = 0; chosen && ignored && column < (int64_t)all.n && !wk_error(); column++) {
        if (column == label || ignored[column]) {
            continue;
        }
        const char *reason = reason_to_leave_out(table, column);
        if (reason) {
            remark("Leaving out column %" PRId64 " ('%s'): %s.\n", column + 1, all.v[column], reason);
        } else {
            chosen[count++] = scope_text(all.v[column]);
        }
    }
    if (count == 0) {
        wk_error_set(WK_ERROR_FORMAT, "'%s' has no column of numbers to learn from", flags->data);
    }
    if (!chosen || wk_error()) {
        return WK_NO_STRINGS;
    }
    qsort((void *)chosen, count, sizeof *chosen, compare_names);
    return (wk_strings){chosen, count};
}

/* A slip in a label makes a class of its own, and nothing else would show it. */
static void check_classes(const recipe *made, wk_tensor *targets) {
    wk_strings classes = made->classes;
    int64_t *rows = scope_memory(classes.n, sizeof *rows);
    const char **sorted = scope_memory(classes.n, sizeof *sorted);
    if (!rows || !sorted) {
        return;
    }
    if (classes.n < 2 || (int64_t)classes.n == wk_numel(targets)) {
        wk_error_set(WK_ERROR_FORMAT, "column '%s' has %s, so there are no classes to tell apart", made->label,
                     classes.n < 2 ? "the same label in every row" : "another label in each row");
        return;
    }
    const int64_t *target = wk_data_ptr(targets);
    for (int64_t row = 0; row < wk_numel(targets); row++) {
        rows[target[row]]++;
    }
    memcpy((void *)sorted, classes.v, classes.n * sizeof *sorted);
    qsort((void *)sorted, classes.n, sizeof *sorted, compare_names);
    int warnings = 0;
    for (size_t i = 0; i < classes.n; i++) {
        if (rows[i] == 1 && warnings++ < MAX_WARNINGS) {
            remark("Warning: only one row has the label '%s'. Is it misspelled?\n", classes.v[i]);
        }
        if (i > 0 && strcasecmp(sorted[i - 1], sorted[i]) == 0 && warnings++ < MAX_WARNINGS) {
            remark("Warning: '%s' and '%s' count as two classes.\n", sorted[i - 1], sorted[i]);
        }
    }
    if (warnings > MAX_WARNINGS) {
        remark("There are %d more such warnings.\n", warnings - MAX_WARNINGS);
    }
}

/* Numbers stay float64 until they are standardised: float32 would lose the spread of a timestamp or the like. */
data_split read_training_table(const classify_flags *flags, recipe *out) {
    data_split data = {NULL, NULL};
    wk_table *table = read_table(flags, flags->data, flags->label);
    int64_t label = wk_table_find_column(table, flags->label);
    if (label >= 0) {
        out->label = scope_text(wk_table_columns(table).v[label]);
        out->columns = choose_columns(flags, table, label);
        wk_tensor *inputs =
            read_numbers(table, out->columns, "--ignore leaves a column out, and --decimal sets the decimal mark.");
        out->classes = wk_table_classes(table, flags->label);
        wk_tensor *targets = wk_table_targets(table, flags->label, out->classes);
        check_classes(out, targets);
        wk_random_split(wk_tensor_dataset(inputs, targets), flags->holdout > 0 ? flags->holdout : DEFAULT_HOLDOUT,
                        flags->training.seed, &data.train, &data.test);
        wk_dataset_mean_std(data.train, WK_NO_DIMS, &out->mean, &out->std);
    }
    wk_table_free(table);
    return data;
}

wk_dataset *read_new_table(const classify_flags *flags, const recipe *trained) {
    wk_table *table = read_table(flags, flags->predict, trained->columns.v[0]);
    wk_dataset *rows =
        wk_tensor_dataset(read_numbers(table, trained->columns, "--decimal sets the decimal mark."), NULL);
    wk_table_free(table);
    return rows;
}
