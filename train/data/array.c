/* Reading rows of strided elements from a file or a tensor, and converting them to a dtype. */
#include "train/data/array.h"

#include <string.h>
#include <wick/wick.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/tensor/access.h"
#include "train/data/dataset.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are converted for a little-endian host");

typedef struct {
    wki_rows base;
    wki_data_file source;
    wk_tensor *tensor; /* instead of a source */
    const wki_number_type *type;
    bool big_endian;
    size_t offset;
    wk_ints strides; /* in bytes */
    size_t row_elements;
    bool dense_rows; /* each row is one stretch of bytes, in row-major order */
} array;

const wki_number_type *wki_numpy_type(const char *name) {
    char letter = name[0];
    size_t size = strlen(name) == 2 ? (size_t)(name[1] - '0') : 0;
    if (letter == 'f') {
        return size < 2 ? NULL : wki_number_type_find(WKI_NUMBER_FLOAT, size, size == 2 ? 5 : size == 4 ? 8 : 11);
    }
    wki_number_kind kind = letter == 'b' ? WKI_NUMBER_BOOL : letter == 'i' ? WKI_NUMBER_SIGNED : WKI_NUMBER_UNSIGNED;
    return letter == 'b' || letter == 'i' || letter == 'u' ? wki_number_type_find(kind, size, 0) : NULL;
}

static wk_status convert(const array *self, void *data, size_t count) {
    if (self->big_endian && self->type->size > 1) {
        wki_swap_bytes(data, count, self->type->size);
    }
    if (!wki_widen(self->type, data, count)) {
        return wki_fail(WK_ERROR_DTYPE, "'%s' holds a uint64 that is too large for int64", self->base.name);
    }
    return WK_OK;
}

/* Copies what lies at `from` along the dimensions from `dim` on, and returns the end of what it wrote. */
static unsigned char *copy_strided(const array *self, int dim, const unsigned char *from, unsigned char *out) {
    if (dim >= self->base.shape.n) {
        return (unsigned char *)memcpy(out, from, self->type->size) + self->type->size;
    }
    for (int64_t i = 0; i < self->base.shape.v[dim]; i++) {
        out = copy_strided(self, dim + 1, from + i * self->strides.v[dim], out);
    }
    return out;
}

static wk_status read_array(const wki_rows *rows, int64_t first, int64_t count, void *out) {
    const array *self = (const array *)rows;
    const unsigned char *memory = self->tensor ? wk_data_ptr(self->tensor) : self->source.memory;
    size_t row_bytes = self->row_elements * self->type->size;
    int64_t step = self->dense_rows && (size_t)self->strides.v[0] == row_bytes ? count : 1;
    for (int64_t i = 0; i < count; i += step) {
        size_t offset = self->offset + (size_t)((first + i) * self->strides.v[0]);
        unsigned char *to = (unsigned char *)out + (size_t)i * row_bytes;
        if (!memory) {
            if (wki_data_file_read(&self->source, offset, (size_t)step * row_bytes, to)) {
                return wk_error();
            }
        } else if (self->dense_rows) {
            memcpy(to, memory + offset, (size_t)step * row_bytes);
        } else {
            copy_strided(self, 1, memory + offset, to);
        }
    }
    return convert(self, out, (size_t)count * self->row_elements);
}

static wk_status check_array(const wki_rows *rows) {
    const wki_data_file *source = &((const array *)rows)->source;
    return source->is_open ? wki_check_unchanged(source->descriptor, &source->as_opened, source->path) : WK_OK;
}

static void free_array(wki_rows *rows) {
    array *self = (array *)rows;
    wki_data_file_close(&self->source);
    wki_unref(self->tensor);
    wki_free(self);
}

/* `strides` count elements. */
static void set_geometry(array *self, wk_ints shape, wk_ints strides) {
    self->base.shape = shape;
    self->strides = (wk_ints){shape.n, {0}};
    self->row_elements = 1;
    self->dense_rows = true;
    for (int d = shape.n - 1; d >= 0; d--) {
        self->strides.v[d] = shape.v[d] > 1 ? strides.v[d] * (int64_t)self->type->size : 0;
        if (d > 0) {
            self->dense_rows &= shape.v[d] == 1 || (size_t)strides.v[d] == self->row_elements;
            self->row_elements *= (size_t)shape.v[d];
        }
    }
}

static array *array_new(const wki_number_type *type) {
    array *self = !type || wk_error() ? NULL : wki_alloc_zeroed(1, sizeof *self);
    if (self) {
        self->base = (wki_rows){.dtype = type->dtype, .check = check_array, .read = read_array, .free = free_array};
        self->type = type;
    }
    return self;
}

/* Checks that the header and the file's size agree, and returns the strides. */
static wk_ints check_layout(const wki_data_file *source, const wki_layout *layout) {
    wk_ints strides = {layout->shape.n, {0}};
    int64_t bound = sizeof(int64_t); /* the widest element times the sizes that are not 0 */
    int64_t elements = 1;
    for (int i = 0; i < layout->shape.n; i++) {
        int d = layout->column_major ? i : layout->shape.n - 1 - i;
        if (__builtin_mul_overflow(bound, layout->shape.v[d] ? layout->shape.v[d] : 1, &bound)) {
            wki_fail(WK_ERROR_FORMAT, "'%s' is damaged: no array can have its header's shape, %s", source->path,
                     wki_ints_text(layout->shape).text);
            return strides;
        }
        strides.v[d] = elements;
        elements *= layout->shape.v[d];
    }
    size_t needed = layout->offset + (size_t)elements * layout->type->size;
    if (needed != source->size) {
        wki_fail(WK_ERROR_FORMAT, "'%s' is %s: an array of shape %s takes %zu bytes, and it has %zu", source->path,
                 needed > source->size ? "cut off" : "too long", wki_ints_text(layout->shape).text, needed,
                 source->size);
    }
    return strides;
}

wki_rows *wki_array_in(wki_data_file *source, const wki_layout *layout) {
    wk_ints strides = !layout->type || wk_error() ? WK_NO_DIMS : check_layout(source, layout);
    array *self = array_new(layout->type);
    if (!self) {
        wki_data_file_close(source);
        return NULL;
    }
    self->source = *source;
    self->base.name = source->path;
    self->big_endian = layout->big_endian;
    self->offset = layout->offset;
    set_geometry(self, layout->shape, strides);
    /* A system call for each scattered element would be far too slow. */
    if (!self->dense_rows && wki_data_file_map(&self->source)) {
        free_array(&self->base);
        return NULL;
    }
    return &self->base;
}

static wki_rows *open_array(const char *path, wki_header_fn header) {
    wki_data_file source = {0};
    wki_layout layout = {0};
    if (wki_data_ready(path, "the path") && wki_data_file_open(&source, path, false) == WK_OK) {
        header(&source, &layout);
    }
    return wki_array_in(&source, &layout);
}

wk_tensor *wki_array_read(const char *path, wki_header_fn header) {
    return wki_rows_to_tensor(open_array(path, header));
}

wk_dataset *wki_array_dataset(const char *inputs_path, const char *targets_path, wki_header_fn header) {
    wki_rows *inputs = open_array(inputs_path, header);
    return wki_rows_to_dataset(inputs, targets_path ? open_array(targets_path, header) : NULL);
}

/* A detached alias keeps its geometry and its storage, whatever becomes of `t`. */
static wki_rows *rows_of_tensor(wk_tensor *t) {
    if (wk_device_of(t).type != WK_DEVICE_CPU) {
        wki_fail(WK_ERROR_DEVICE, "a dataset's tensors must be on the CPU");
    }
    wk_tensor *alias = wk_detach(t);
    array *self = array_new(wki_number_type_of(wk_dtype_of(t)));
    if (self) {
        self->tensor = wki_ref(alias);
        set_geometry(self, wk_shape(t), wk_strides(t));
    }
    return (wki_rows *)self;
}

wk_dataset *wk_tensor_dataset(wk_tensor *inputs, wk_tensor *targets) {
    bool entered = wki_enter("tensor_dataset", WKI_CALLER);
    wki_rows *rows = wki_data_ready(inputs, "the tensor of inputs") ? rows_of_tensor(inputs) : NULL;
    wk_dataset *dataset = wki_rows_to_dataset(rows, targets ? rows_of_tensor(targets) : NULL);
    wki_leave(entered);
    return dataset;
}
