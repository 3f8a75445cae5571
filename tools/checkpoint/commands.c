/* list, verify, diff and convert. */
#include "commands.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WIDEST_NAME_COLUMN = 60, TYPE_COLUMN = 9, SHOWN_TEXT_BYTES = 60 };

int print_escaped(FILE *out, const char *text, size_t most) {
    int width = 0;
    for (size_t i = 0; text[i]; i++) {
        unsigned char byte = (unsigned char)text[i];
        bool continues = (byte & 0xc0) == 0x80;
        if (i >= most && !continues) {
            return width + fprintf(out, "...");
        }
        if (byte < ' ' || byte == 0x7f) {
            width += byte == '\n' ? fprintf(out, "\\n") : fprintf(out, "\\x%02x", byte);
        } else {
            fputc(byte, out);
            width += !continues;
        }
    }
    return width;
}

static void print_quoted(const char *text) {
    putchar('"');
    print_escaped(stdout, text ? text : "", SHOWN_TEXT_BYTES);
    putchar('"');
}

static void print_shape(wk_ints shape) {
    putchar('[');
    for (int d = 0; d < shape.n; d++) {
        printf("%s%" PRId64, d > 0 ? ", " : "", shape.v[d]);
    }
    putchar(']');
}

/* With the fewest digits that give it back. */
static void print_number(const wk_tensor *t) {
    enum { SURE_DIGITS = 6, ENOUGH_DIGITS = 17 };
    int64_t whole = 0;
    if (!wk_dtype_is_floating_point(wk_dtype_of(t))) {
        wk_to_array(t, &whole, 1, WK_I64);
        printf("%" PRId64, whole);
        return;
    }
    double value = wk_item(t);
    char text[32];
    for (int digits = SURE_DIGITS; digits <= ENOUGH_DIGITS; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (wk_dtype_of(t) == WK_F64 ? strtod(text, NULL) == value : strtof(text, NULL) == (float)value) {
            break;
        }
    }
    fputs(text, stdout);
}

static const char *plural(size_t count) {
    return count == 1 ? "entry" : "entries";
}

static const char *format_name(const wk_checkpoint *file) {
    return wk_checkpoint_format_of(file) == WK_FORMAT_HDF5 ? "HDF5" : "safetensors";
}

static wk_checkpoint *open_selection(const request *asked, int which) {
    wk_checkpoint *file = wk_checkpoint_open(asked->files[which], &asked->load);
    if (file && asked->load.prefix && *asked->load.prefix && wk_checkpoint_len(file) == 0) {
        wk_error_set(WK_ERROR_NOT_FOUND, "no name in '%s' starts with '%s'", asked->files[which], asked->load.prefix);
        wk_checkpoint_close(file);
        return NULL;
    }
    return file;
}

/* A text or a single number is shown, and an array's shape. */
static void print_value(wk_checkpoint *file, size_t index) {
    wk_scope scope = wk_scope_begin();
    wk_ints shape = wk_checkpoint_shape(file, index);
    if (wk_checkpoint_is_text(file, index)) {
        print_quoted(wk_checkpoint_get_text(file, index));
    } else if (shape.n > 0) {
        print_shape(shape);
    } else {
        wk_tensor *number = wk_checkpoint_get_tensor(file, index);
        if (number) {
            print_number(number);
        } else if (wk_error() == WK_ERROR_DTYPE) {
            wk_error_clear();
            fputs("(cannot be read)", stdout);
        }
    }
    wk_scope_end(scope, NULL);
}

bool list_command(const request *asked) {
    wk_checkpoint *file = open_selection(asked, 0);
    if (!file) {
        return false;
    }
    size_t count = wk_checkpoint_len(file);
    int column = 0;
    for (size_t i = 0; i < count; i++) {
        int width = (int)strnlen(wk_checkpoint_name(file, i), WIDEST_NAME_COLUMN);
        column = width > column ? width : column;
    }
    printf("%s: %s, ", asked->files[0], format_name(file));
    if (wk_checkpoint_version(file) > 0) {
        printf("format_version %" PRId64 ", ", wk_checkpoint_version(file));
    }
    printf("%zu %s\n", count, plural(count));
    for (size_t i = 0; i < count && !wk_error(); i++) {
        int width = print_escaped(stdout, wk_checkpoint_name(file, i), SIZE_MAX);
        printf("%*s  ", width < column ? column - width : 0, "");
        width = print_escaped(stdout, wk_checkpoint_type(file, i), SHOWN_TEXT_BYTES);
        printf("%*s ", width < TYPE_COLUMN ? TYPE_COLUMN - width : 0, "");
        print_value(file, i);
        putchar('\n');
    }
    wk_checkpoint_close(file);
    return !wk_error();
}

bool verify_command(const request *asked) {
    wk_checkpoint *file = open_selection(asked, 0);
    if (file && !wk_checkpoint_verify(file)) {
        size_t count = wk_checkpoint_len(file);
        size_t unchecked = 0;
        for (size_t i = 0; i < count; i++) {
            unchecked += !wk_checkpoint_has_checksum(file, i);
        }
        printf("%s: ok, %zu %s", asked->files[0], count, plural(count));
        if (unchecked > 0) {
            printf(", of which %zu could be read but carry no checksum", unchecked);
        }
        putchar('\n');
    }
    wk_checkpoint_close(file);
    return !wk_error();
}

/* One file's side of a comparison. */
typedef struct {
    wk_checkpoint *file;
    size_t index;
} cursor;

static const char *name_at(cursor side) {
    return side.index < wk_checkpoint_len(side.file) ? wk_checkpoint_name(side.file, side.index) : NULL;
}

static void begin_difference(cursor side) {
    print_escaped(stdout, name_at(side), SIZE_MAX);
    fputs(": ", stdout);
}

static void print_form(cursor side) {
    print_escaped(stdout, wk_checkpoint_type(side.file, side.index), SHOWN_TEXT_BYTES);
    if (!wk_checkpoint_is_text(side.file, side.index)) {
        putchar(' ');
        print_shape(wk_checkpoint_shape(side.file, side.index));
    }
}

static bool have_one_form(cursor a, cursor b) {
    wk_ints first = wk_checkpoint_shape(a.file, a.index);
    wk_ints second = wk_checkpoint_shape(b.file, b.index);
    return strcmp(wk_checkpoint_type(a.file, a.index), wk_checkpoint_type(b.file, b.index)) == 0 &&
           first.n == second.n && memcmp(first.v, second.v, (size_t)first.n * sizeof first.v[0]) == 0;
}

static void print_both(cursor a, cursor b) {
    begin_difference(a);
    print_value(a.file, a.index);
    fputs(" against ", stdout);
    print_value(b.file, b.index);
    putchar('\n');
}

static double element(const void *data, wk_dtype dtype, int64_t index) {
    switch (dtype) {
    case WK_F32:
        return ((const float *)data)[index];
    case WK_F64:
        return ((const double *)data)[index];
    case WK_I64:
        return (double)((const int64_t *)data)[index];
    case WK_BF16: {
        uint32_t bits = (uint32_t)((const uint16_t *)data)[index] << 16;
        float value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    default:
        return ((const uint8_t *)data)[index];
    }
}

/* By their bits, so a NaN equals itself and the two zeros differ. */
static bool tensors_agree(cursor a, cursor b) {
    wk_tensor *first = wk_checkpoint_get_tensor(a.file, a.index);
    wk_tensor *second = wk_checkpoint_get_tensor(b.file, b.index);
    if (!first || !second || wk_numel(first) == 0) {
        return true;
    }
    wk_dtype dtype = wk_dtype_of(first);
    int64_t size = (int64_t)wk_dtype_size(dtype);
    int64_t count = wk_numel(first);
    const char *x = wk_data_ptr(first);
    const char *y = wk_data_ptr(second);
    if (memcmp(x, y, (size_t)(count * size)) == 0) {
        return true;
    }
    if (wk_dim(first) == 0) {
        print_both(a, b);
        return false;
    }
    int64_t differing = 0;
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (memcmp(x + i * size, y + i * size, (size_t)size) != 0) {
            double gap = fabs(element(x, dtype, i) - element(y, dtype, i));
            largest = isnan(gap) || gap > largest ? gap : largest;
            differing++;
        }
    }
    begin_difference(a);
    printf("%" PRId64 " of %" PRId64 " values differ, by at most %g\n", differing, count, largest);
    return false;
}

static bool entries_agree(cursor a, cursor b) {
    if (!have_one_form(a, b)) {
        begin_difference(a);
        print_form(a);
        fputs(" against ", stdout);
        print_form(b);
        putchar('\n');
        return false;
    }
    if (!wk_checkpoint_is_text(a.file, a.index)) {
        return tensors_agree(a, b);
    }
    const char *first = wk_checkpoint_get_text(a.file, a.index);
    const char *second = wk_checkpoint_get_text(b.file, b.index);
    if (!first || !second || strcmp(first, second) == 0) {
        return true;
    }
    print_both(a, b);
    return false;
}

bool diff_command(const request *asked) {
    cursor sides[2] = {{open_selection(asked, 0), 0}, {NULL, 0}};
    sides[1].file = open_selection(asked, 1);
    size_t count = 0;
    size_t differing = 0;
    for (; !wk_error() && (name_at(sides[0]) || name_at(sides[1])); count++) {
        const char *first = name_at(sides[0]);
        const char *second = name_at(sides[1]);
        int order = !first ? 1 : !second ? -1 : strcmp(first, second);
        if (order == 0) {
            wk_scope scope = wk_scope_begin();
            differing += !entries_agree(sides[0], sides[1]);
            wk_scope_end(scope, NULL);
        } else {
            begin_difference(sides[order > 0]);
            printf("only in %s\n", asked->files[order > 0]);
            differing++;
        }
        sides[0].index += order <= 0;
        sides[1].index += order >= 0;
    }
    if (!wk_error() && differing > 0) {
        printf("different in %zu of %zu %s\n", differing, count, plural(count));
    } else if (!wk_error()) {
        printf("identical: %zu %s\n", count, plural(count));
    }
    wk_checkpoint_close(sides[0].file);
    wk_checkpoint_close(sides[1].file);
    return !wk_error() && differing == 0;
}

static bool are_one_file(const char *a, const char *b) {
    char first[PATH_MAX];
    char second[PATH_MAX];
    return realpath(a, first) && realpath(b, second) && strcmp(first, second) == 0;
}

bool convert_command(const request *asked) {
    if (are_one_file(asked->files[0], asked->files[1])) {
        wk_error_set(WK_ERROR_ARGUMENT, "'%s' would replace its own source. Name another file.", asked->files[1]);
    }
    wk_checkpoint_close(open_selection(asked, 0));
    wk_state *state = wk_checkpoint_read(asked->files[0], &asked->load);
    wk_checkpoint_save(state, asked->files[1], &asked->save);
    wk_state_free(state);
    wk_checkpoint *written = wk_checkpoint_open(asked->files[1], NULL);
    if (written) {
        size_t count = wk_checkpoint_len(written);
        printf("%s: %s, %zu %s\n", asked->files[1], format_name(written), count, plural(count));
    }
    wk_checkpoint_close(written);
    return !wk_error();
}
