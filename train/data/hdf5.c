/* Arrays in HDF5 files, through the checkpoints' reader, which opens no other file and loads no plug-in. */
#include <errno.h>
#include <string.h>
#include <wick/readers.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/data/dataset.h"
#include "train/data/file.h"
#include "train/data/rows.h"

#if WICK_WITH_HDF5
#include "train/checkpoint/hdf5_file.h"

/* A chunk that spans rows is unpacked whole for each row that a shuffle picks from it, which makes an epoch hundreds of
 * times slower. Such an array is held in memory, up to this size. */
static const size_t MOST_HELD_BYTES = (size_t)1 << 30;

typedef struct {
    wki_rows base;
    char *name;
    wki_input input;
    struct stat as_opened;
    wki_hdf5_file file;
    wki_hdf5_dataset dataset;
    char *held; /* all the rows, or NULL */
    size_t row_bytes;
} hdf5_rows;

static wk_status check_hdf5(const wki_rows *rows) {
    const hdf5_rows *self = (const hdf5_rows *)rows;
    return self->held ? WK_OK : wki_check_unchanged(self->input.descriptor, &self->as_opened, self->input.path);
}

static wk_status read_hdf5(const wki_rows *rows, int64_t first, int64_t count, void *out) {
    hdf5_rows *self = (hdf5_rows *)rows; /* its buffers change, under the lock */
    if (self->held) {
        memcpy(out, self->held + (size_t)first * self->row_bytes, (size_t)count * self->row_bytes);
        return WK_OK;
    }
    wki_hdf5_enter();
    wki_region value;
    if (rows->shape.n > 0) {
        wki_hdf5_read_rows(&self->dataset, first, count, out, rows->dtype);
    } else if (wki_hdf5_read_piece(&self->dataset, (wki_block){WK_NO_DIMS, WK_NO_DIMS}, &value) == WK_OK) {
        memcpy(out, value.data, self->row_bytes);
    }
    wki_hdf5_leave();
    return wk_error();
}

static void free_hdf5(wki_rows *rows) {
    hdf5_rows *self = (hdf5_rows *)rows;
    wki_hdf5_dataset_close(&self->dataset);
    wki_hdf5_close(&self->file);
    wki_input_close(&self->input);
    wki_free(self->held);
    wki_free(self->name);
    wki_free(self);
}

static void hold_if_worthwhile(hdf5_rows *self) {
    if (!self->dataset.is_chunked || self->dataset.piece.v[0] == 1 || self->row_bytes == 0 ||
        (size_t)self->base.shape.v[0] > MOST_HELD_BYTES / self->row_bytes) {
        return;
    }
    char *held = wki_alloc_array((size_t)self->base.shape.v[0], self->row_bytes);
    if (held) {
        read_hdf5(&self->base, 0, self->base.shape.v[0], held);
    }
    self->held = held;
}

static wki_rows *open_rows(const char *path, const char *name, bool for_dataset) {
    bool ready = wki_data_ready(path, "the path") && wki_data_ready(name, "the name");
    hdf5_rows *self = ready ? wki_alloc_zeroed(1, sizeof *self) : NULL;
    if (!self) {
        return NULL;
    }
    self->name = wki_strdup(name);
    self->base = (wki_rows){.name = self->name, .check = check_hdf5, .read = read_hdf5, .free = free_hdf5};
    if (self->name && !wki_input_open(&self->input, path, 0) && !wki_hdf5_open(&self->file, &self->input) &&
        !wki_hdf5_dataset_open(&self->dataset, &self->file, self->name) && !wki_hdf5_check_numeric(&self->dataset)) {
        self->base.shape = self->dataset.shape;
        self->base.dtype = self->dataset.type->dtype;
        self->row_bytes = (size_t)wki_shape_numel(wki_row_shape(&self->base)) * wk_dtype_size(self->base.dtype);
        if (fstat(self->input.descriptor, &self->as_opened) != 0) {
            wki_fail_system(errno, "read", path);
        } else if (for_dataset) {
            hold_if_worthwhile(self);
        }
    }
    if (wk_error()) {
        free_hdf5(&self->base);
        return NULL;
    }
    return &self->base;
}

#else

static wki_rows *open_rows(const char *path, const char *name, bool for_dataset) {
    (void)name;
    (void)for_dataset;
    if (wki_data_ready(path, "the path")) {
        wki_fail(WK_ERROR_UNSUPPORTED, "'%s' needs HDF5, but Wick was built with WICK_WITH_HDF5=OFF", path);
    }
    return NULL;
}

#endif

wk_tensor *wk_read_hdf5(const char *path, const char *name) {
    bool entered = wki_enter("read_hdf5", WKI_CALLER);
    wk_tensor *t = wki_rows_to_tensor(open_rows(path, name, false));
    wki_leave(entered);
    return t;
}

wk_dataset *wk_hdf5_dataset(const char *path, const char *inputs_name, const char *targets_name) {
    bool entered = wki_enter("hdf5_dataset", WKI_CALLER);
    wki_rows *inputs = open_rows(path, inputs_name, true);
    wk_dataset *dataset = wki_rows_to_dataset(inputs, targets_name ? open_rows(path, targets_name, true) : NULL);
    wki_leave(entered);
    return dataset;
}
