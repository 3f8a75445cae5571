/* NumPy's .npy, versions 1 to 3: a magic, a version, the header's length, then a Python dict such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), } and the elements. */
#include <string.h>
#include <wick/readers.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/data/array.h"

static const char MAGIC[] = "\x93NUMPY";

enum {
    MAGIC_SIZE = sizeof MAGIC - 1,
    MAX_HEADER_SIZE = 1 << 20, /* only record types, which are refused, need more than 200 bytes */
    WORD_SIZE = 32,
};

bool wki_is_npy(const wki_data_file *source) {
    return wki_data_file_starts_with(source, MAGIC, MAGIC_SIZE);
}

/* Each of these reads one thing at *at, after any spaces, and moves past it if it is there. */

static bool take(const char **at, const char *word) {
    *at += strspn(*at, " \t\r\n");
    size_t length = strlen(word);
    bool found = strncmp(*at, word, length) == 0;
    *at += found ? length : 0;
    return found;
}

static bool take_string(const char **at, char word[WORD_SIZE]) {
    const char *quote = take(at, "'") ? "'" : take(at, "\"") ? "\"" : NULL;
    size_t length = quote ? strcspn(*at, quote) : WORD_SIZE;
    if (length >= WORD_SIZE) {
        return false;
    }
    memcpy(word, *at, length);
    word[length] = '\0';
    *at += length;
    return take(at, quote);
}

static bool take_size(const char **at, int64_t *size) {
    take(at, "");
    const char *start = *at;
    for (*size = 0; **at >= '0' && **at <= '9'; ++*at) {
        if (__builtin_mul_overflow(*size, 10, size) || __builtin_add_overflow(*size, **at - '0', size)) {
            return false;
        }
    }
    bool found = *at > start;
    take(at, "L"); /* as Python 2 wrote large numbers */
    return found;
}

static bool take_shape(const char **at, const char *path, wk_ints *shape) {
    if (!take(at, "(")) {
        return false;
    }
    for (shape->n = 0; !take(at, ")");) {
        if (shape->n == WK_MAX_RANK) {
            wki_fail(WK_ERROR_FORMAT, "'%s' has more than the %d dimensions that a tensor can", path, WK_MAX_RANK);
            return false;
        }
        if (!take_size(at, &shape->v[shape->n++]) || (!take(at, ",") && **at != ')')) {
            return false;
        }
    }
    return true;
}

static bool take_element(const char **at, const char *path, wki_layout *layout) {
    char descr[WORD_SIZE] = "";
    if (take(at, "[")) {
        wki_fail(WK_ERROR_FORMAT, "'%s' holds records. Save its fields as arrays of plain numbers", path);
        return false;
    }
    if (!take_string(at, descr)) {
        return false;
    }
    layout->type = wki_numpy_type(descr + (descr[0] && strchr("<>|=", descr[0])));
    layout->big_endian = descr[0] == '>';
    if (layout->type) {
        return true;
    }
    wki_fail(WK_ERROR_FORMAT,
             "'%s' holds elements of type '%s'. Only bool, integers and float16 to float64 are read: convert it with "
             "astype",
             path, descr);
    return false;
}

static bool parse_dict(const char *at, const char *path, wki_layout *layout) {
    bool has_element = false;
    bool has_order = false;
    bool has_shape = false;
    bool valid = take(&at, "{");
    while (valid && !take(&at, "}")) {
        char key[WORD_SIZE];
        if (!take_string(&at, key) || !take(&at, ":")) {
            return false;
        }
        if (strcmp(key, "descr") == 0) {
            valid = has_element = take_element(&at, path, layout);
        } else if (strcmp(key, "fortran_order") == 0) {
            layout->column_major = take(&at, "True");
            valid = has_order = layout->column_major || take(&at, "False");
        } else {
            valid = has_shape = strcmp(key, "shape") == 0 && take_shape(&at, path, &layout->shape);
        }
        valid = valid && (take(&at, ",") || *at == '}');
    }
    return valid && has_element && has_order && has_shape;
}

wk_status wki_npy_header(const wki_data_file *source, wki_layout *layout) {
    if (wki_data_file_starts_with(source, "PK\3\4", 4)) {
        return wki_fail(WK_ERROR_FORMAT, "'%s' is a zip archive, such as .npz. Unzip it, and read the .npy files in it",
                        source->path);
    }
    unsigned char start[MAGIC_SIZE + 2];
    if (wki_data_file_read(source, 0, sizeof start, start) == WK_OK && !wki_is_npy(source)) {
        wki_fail(WK_ERROR_FORMAT, "'%s' is not a .npy file", source->path);
    }
    if (wk_error()) {
        return wk_error();
    }
    int version = start[MAGIC_SIZE];
    if (version < 1 || version > 3) {
        return wki_fail(WK_ERROR_FORMAT, "'%s' has .npy version %d, and only 1 to 3 are read", source->path, version);
    }
    uint32_t length = 0;
    size_t length_size = version == 1 ? 2 : 4;
    if (wki_data_file_read(source, sizeof start, length_size, &length) == WK_OK && length > MAX_HEADER_SIZE) {
        wki_fail(WK_ERROR_FORMAT, "'%s' is damaged: its header claims %u bytes", source->path, length);
    }
    layout->offset = sizeof start + length_size + length;
    char *text = wk_error() ? NULL : wki_alloc_zeroed((size_t)length + 1, 1);
    if (text && wki_data_file_read(source, layout->offset - length, length, text) == WK_OK &&
        !parse_dict(text, source->path, layout)) {
        wki_fail(WK_ERROR_FORMAT, "'%s' is damaged: its header does not give descr, fortran_order and shape",
                 source->path);
    }
    wki_free(text);
    return wk_error();
}

wk_tensor *wk_read_npy(const char *path) {
    bool entered = wki_enter("read_npy", WKI_CALLER);
    wk_tensor *t = wki_array_read(path, wki_npy_header);
    wki_leave(entered);
    return t;
}

wk_dataset *wk_npy_dataset(const char *inputs_path, const char *targets_path) {
    bool entered = wki_enter("npy_dataset", WKI_CALLER);
    wk_dataset *dataset = wki_array_dataset(inputs_path, targets_path, wki_npy_header);
    wki_leave(entered);
    return dataset;
}
