/* A table's cells as class labels, and labels written back so that a spreadsheet leaves them alone. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <wick/tensor.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "train/data/dataset.h"
#include "train/data/table.h"
#include "train/data/text.h"

static const char DIGITS[] = "0123456789";

enum { SPREADSHEET_DIGITS = 11 }; /* a longer number is shown with an exponent */

/* A whole number that is spelled as a spreadsheet would spell it. */
static bool is_plain_integer(const char *label) {
    const char *digits = label + (label[0] == '-');
    size_t count = strspn(digits, DIGITS);
    return count > 0 && count <= SPREADSHEET_DIGITS && !digits[count] && (digits[0] != '0' || !label[1]);
}

static bool is_value_word(const char *word, size_t length) {
    static const char *const WORDS[] = {"jan",    "feb",     "mar",       "apr",  "may",      "jun",      "jul",
                                        "aug",    "sep",     "sept",      "oct",  "nov",      "dec",      "january",
                                        "march",  "april",   "june",      "july", "february", "november", "december",
                                        "august", "october", "september", "e",    "am",       "pm",       NULL};
    char copy[sizeof "september"] = "";
    if (length >= sizeof copy) {
        return false;
    }
    memcpy(copy, word, length);
    return wki_text_is_one_of(copy, WORDS);
}

/* Digits with nothing but punctuation, an exponent, or the words of a date or time: 007, 1-2, 1E5, 50%, MAR1. */
static bool looks_like_value(const char *label) {
    static const char PUNCTUATION[] = "0123456789 +-/:.,%$()";
    for (const char *at = label + strspn(label, PUNCTUATION); *at; at += strspn(at, PUNCTUATION)) {
        size_t length = strcspn(at, PUNCTUATION);
        if (!is_value_word(at, length) || (at == label && length < 3)) {
            return false;
        }
        at += length;
    }
    return strpbrk(label, DIGITS) != NULL;
}

/* Apostrophes that the label has already are passed over, so that taking one off undoes putting one on. */
static bool needs_apostrophe(const char *label) {
    if (is_plain_integer(label)) {
        return false;
    }
    label += strspn(label, "'");
    const char *start = label + strspn(label, " \t\r\n");
    return *label &&
           (start != label || strchr("=+-@", *start) || wki_is_missing_value(label) || looks_like_value(label));
}

/* NULL, with an error raised, for a missing value. */
static const char *label_at(const wk_table *table, int64_t row, int64_t column) {
    const char *cell = wki_table_at(table, row, column);
    if (wki_is_missing_value(cell)) {
        wki_table_fail_at(table, row, column,
                          cell[0] ? "is a missing label. Fill it in, or put an apostrophe in front if it is a class"
                                  : "is a missing label. Fill it in, or delete the row");
        return NULL;
    }
    return cell + (cell[0] == '\'' && needs_apostrophe(cell + 1));
}

typedef struct {
    const char *label;
    bool is_integer;
    int64_t value;
    int64_t place; /* in the caller's list */
} class_key;

static class_key key_of(const char *label, int64_t place) {
    bool is_integer = is_plain_integer(label);
    return (class_key){label, is_integer, is_integer ? strtoll(label, NULL, 10) : 0, place};
}

static int compare_classes(const void *a, const void *b) {
    const class_key *left = a;
    const class_key *right = b;
    if (left->is_integer != right->is_integer) {
        return left->is_integer ? -1 : 1;
    }
    return left->is_integer ? (left->value > right->value) - (left->value < right->value)
                            : strcmp(left->label, right->label);
}

/* Sorts the keys, drops the repeats, and returns how many are left. */
static size_t sort_distinct(class_key *keys, size_t count) {
    qsort(keys, count, sizeof *keys, compare_classes);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        if (distinct == 0 || compare_classes(&keys[distinct - 1], &keys[i]) != 0) {
            keys[distinct++] = keys[i];
        }
    }
    return distinct;
}

static wk_strings copy_labels(const class_key *keys, size_t count) {
    size_t size = count * sizeof(char *);
    for (size_t i = 0; i < count; i++) {
        size += strlen(keys[i].label) + 1;
    }
    const char **labels = wki_scope_alloc(size, 1);
    if (!labels) {
        return WK_NO_STRINGS;
    }
    char *text = (char *)(labels + count);
    for (size_t i = 0; i < count; i++) {
        labels[i] = text;
        text = stpcpy(text, keys[i].label) + 1;
    }
    return (wk_strings){labels, count};
}

/* Only labels that are not among the sorted ones are collected, and the list is sorted again each time it doubles. So a
 * few classes cost a short search a row, and all-different labels cost one sort. */
static wk_strings collect_classes(const wk_table *table, int64_t column) {
    class_key *keys = NULL;
    size_t capacity = 0;
    size_t count = 0;
    size_t sorted = 0;
    for (int64_t row = 0; row < table->length; row++) {
        const char *label = label_at(table, row, column);
        if (!label || wki_reserve(&keys, &capacity, count + 1, sizeof *keys)) {
            break;
        }
        keys[count] = key_of(label, 0);
        count += !bsearch(&keys[count], keys, sorted, sizeof *keys, compare_classes);
        if (count > 2 * sorted) {
            count = sorted = sort_distinct(keys, count);
        }
    }
    wk_strings classes = keys && !wk_error() ? copy_labels(keys, sort_distinct(keys, count)) : WK_NO_STRINGS;
    wki_free(keys);
    return classes;
}

wk_strings wk_table_classes(const wk_table *table, const char *column) {
    bool entered = wki_enter("table_classes", WKI_CALLER);
    int64_t place = wk_table_find_column(table, column);
    wk_strings classes = place < 0 ? WK_NO_STRINGS : collect_classes(table, place);
    wki_leave(entered);
    return classes;
}

static wk_tensor *look_up_labels(const wk_table *table, int64_t column, wk_strings classes, class_key *keys) {
    for (size_t i = 0; i < classes.n; i++) {
        if (!wki_data_ready(classes.v, "the list") || !wki_data_ready(classes.v[i], "a class")) {
            return NULL;
        }
        keys[i] = key_of(classes.v[i], (int64_t)i);
    }
    if (sort_distinct(keys, classes.n) != classes.n) {
        wki_fail(WK_ERROR_ARGUMENT, "the list holds a class twice");
    }
    wk_tensor *targets = wk_empty(WK_INTS(table->length), WK_I64, WK_CPU);
    for (int64_t row = 0; targets && row < table->length; row++) {
        const char *label = label_at(table, row, column);
        class_key key = key_of(label ? label : "", 0);
        const class_key *found = label ? bsearch(&key, keys, classes.n, sizeof *keys, compare_classes) : NULL;
        if (!found) {
            wki_table_fail_at(table, row, column, "is not one of the classes");
            return NULL;
        }
        ((int64_t *)wk_data_ptr(targets))[row] = found->place;
    }
    return targets;
}

wk_tensor *wk_table_targets(const wk_table *table, const char *column, wk_strings classes) {
    bool entered = wki_enter("table_targets", WKI_CALLER);
    int64_t place = wk_table_find_column(table, column);
    class_key *keys = place < 0 ? NULL : wki_alloc_array(classes.n, sizeof *keys);
    wk_tensor *targets = keys ? look_up_labels(table, place, classes, keys) : NULL;
    wki_free(keys);
    wki_leave(entered);
    return targets;
}

/* Any separator gets quotes, since a spreadsheet picks one by its own locale. */
static bool write_field(FILE *file, const char *label) {
    const char *quote = !label[0] || strpbrk(label, "\",;|\t\r\n") ? "\"" : "";
    bool written = fprintf(file, "%s%s", quote, needs_apostrophe(label) ? "'" : "") >= 0;
    for (; *label && written; label++) {
        written = fputc(*label, file) != EOF && (*label != '"' || fputc('"', file) != EOF);
    }
    return written && fputs(quote, file) != EOF;
}

wk_status wk_csv_write_label(FILE *file, const char *label) {
    bool entered = wki_enter("csv_write_label", WKI_CALLER);
    if (wki_data_ready(file, "the file") && wki_data_ready(label, "the label") && !write_field(file, label)) {
        wki_fail(WK_ERROR_IO, "cannot write: %s", strerror(errno));
    }
    wki_leave(entered);
    return wk_error();
}
