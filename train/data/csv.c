/* Splitting text into rows and cells, and finding out what separates them. */
#include "train/data/csv.h"

#include <inttypes.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"

enum { SAMPLE_ROWS = 100 }; /* enough to outvote any title */

/* A field as it stands in the text. */
typedef struct {
    char *start, *stop; /* its content, without the quotes and the spaces around it */
    char *end;          /* the separator, line end or NUL after it */
    bool quoted;
    bool unclosed; /* it opens a quote that never ends */
    bool trailing; /* there is text after its closing quote */
} field;

static bool is_blank(char c, char separator) {
    return (c == ' ' || c == '\t') && c != separator;
}

static char *end_of_field(char *at, char separator) {
    while (*at && *at != separator && *at != '\n') {
        at++;
    }
    return at;
}

/* A quote is special only at the start of a field, so 5" stays as it is. */
static field scan_field(char *at, char separator) {
    while (is_blank(*at, separator)) {
        at++;
    }
    field f = {.start = at, .quoted = *at == '"'};
    if (f.quoted) {
        at = ++f.start;
        while (*at && (*at != '"' || at[1] == '"')) {
            at += *at == '"' ? 2 : 1;
        }
        f.stop = at;
        f.unclosed = *at == '\0';
        at += !f.unclosed;
        while (is_blank(*at, separator)) {
            at++;
        }
        f.end = end_of_field(at, separator);
        f.trailing = f.end != at;
    } else {
        f.stop = f.end = end_of_field(at, separator);
    }
    while (f.start < f.stop && is_blank(*f.start, 0)) {
        f.start++;
    }
    while (f.start < f.stop && is_blank(f.stop[-1], 0)) {
        f.stop--;
    }
    return f;
}

/* The most of the first rows that this separator splits into one same number of fields, above one. */
static int count_regular_rows(char *at, char separator) {
    size_t widths[SAMPLE_ROWS];
    int rows = 0;
    int best = 0;
    while (*at && rows < SAMPLE_ROWS) {
        size_t width = 0;
        bool filled = false;
        bool broken = false;
        for (bool more = true; more; width++) {
            field f = scan_field(at, separator);
            filled |= f.start < f.stop;
            broken |= f.unclosed || f.trailing;
            more = *f.end == separator;
            at = f.end + (*f.end != '\0');
        }
        if (filled) {
            widths[rows++] = broken ? 0 : width;
            int same = 0;
            for (int i = 0; i < rows; i++) {
                same += widths[i] == width && width > 1;
            }
            best = same > best ? same : best;
        }
    }
    return best;
}

/* The comma comes last and so loses a tie: with decimal commas it splits the rows evenly too. */
static char find_separator(char *text) {
    char best = ',';
    int best_rows = 0;
    for (const char *candidate = "\t;|,"; *candidate; candidate++) {
        int rows = count_regular_rows(text, *candidate);
        if (rows > best_rows) {
            best = *candidate;
            best_rows = rows;
        }
    }
    return best;
}

/* Excel obeys a first line such as "sep=;", and does not count it as a row. */
static char *take_separator_line(char *text, char *separator) {
    if (strncmp(text, "sep=", 4) != 0 || !text[4] || !strchr(",;\t| :", text[4]) || text[5] != '\n') {
        return text;
    }
    if (!*separator) {
        *separator = text[4];
    }
    return text + 6;
}

/* The cells are never longer than the fields that they come from, so they are written over them. */
static char *copy_cell(field f, char *out) {
    for (const char *at = f.start; at < f.stop; at += f.quoted && *at == '"' ? 2 : 1) {
        *out++ = *at;
    }
    *out = '\0';
    return out + 1;
}

/* Returns where the next row starts. */
static char *split_row(wki_csv *csv, wki_csv_row *row, const char *path) {
    char *at = row->text;
    char *out = row->text;
    for (bool more = true; more;) {
        field f = scan_field(at, csv->separator);
        if (f.unclosed || f.trailing) {
            wki_fail(WK_ERROR_FORMAT, "'%s', row %" PRId64 ", column %" PRIu32 ": %s", path, row->number,
                     row->cells + 1,
                     f.unclosed ? "a quote opens and never closes. The file may be cut off"
                                : "text follows the closing quote. Inside quotes, write a quote twice");
            break;
        }
        if (f.end - row->text >= UINT32_MAX) {
            wki_fail(WK_ERROR_FORMAT, "'%s', row %" PRId64 " is longer than 4 GiB", path, row->number);
            break;
        }
        more = *f.end == csv->separator;
        at = f.end + (*f.end != '\0');
        csv->offsets[row->first_cell + row->cells++] = (uint32_t)(out - row->text);
        row->filled += f.start < f.stop;
        out = copy_cell(f, out);
    }
    return at;
}

wk_status wki_csv_parse(wki_csv *csv, char *text, char separator, const char *path) {
    *csv = (wki_csv){.text = text, .separator = separator};
    char *at = take_separator_line(text, &csv->separator);
    if (!csv->separator) {
        csv->separator = find_separator(at);
    }
    size_t lines = 1;
    size_t separators = 0;
    for (const char *c = at; *c; c++) {
        lines += *c == '\n';
        separators += *c == csv->separator;
    }
    csv->rows = wki_alloc_array(lines, sizeof *csv->rows);
    csv->offsets = wki_alloc_array(lines + separators, sizeof *csv->offsets);
    size_t cells = 0;
    for (int64_t number = 1; *at && !wk_error(); number++) {
        wki_csv_row row = {.text = at, .first_cell = cells, .number = number};
        at = split_row(csv, &row, path);
        if (row.filled > 0) {
            csv->rows[csv->row_count++] = row;
            cells += row.cells;
        }
    }
    return wk_error();
}

void wki_csv_free(wki_csv *csv) {
    wki_free(csv->text);
    wki_free(csv->rows);
    wki_free(csv->offsets);
}
