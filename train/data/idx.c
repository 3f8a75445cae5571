/* IDX, the format of MNIST: two zero bytes, a type code, the rank, each size in 32 bits, then the elements. All is
 * big-endian. */
#include <wick/readers.h>

#include "core/runtime/error.h"
#include "train/data/array.h"

static const wki_number_type *type_with_code(unsigned code) {
    static const char *const NAMES[] = {
        [0x08] = "u1", [0x09] = "i1", [0x0B] = "i2", [0x0C] = "i4", [0x0D] = "f4", [0x0E] = "f8"};
    const char *name = code < sizeof NAMES / sizeof NAMES[0] ? NAMES[code] : NULL;
    return name ? wki_numpy_type(name) : NULL;
}

static wk_status read_header(const wki_data_file *source, wki_layout *layout) {
    unsigned char magic[4];
    unsigned char sizes[WK_MAX_RANK][4];
    if (wki_data_file_read(source, 0, sizeof magic, magic)) {
        return wk_error();
    }
    if (magic[0] || magic[1] || !type_with_code(magic[2])) {
        return wki_fail(WK_ERROR_FORMAT, "'%s' is not an IDX file: it starts with the bytes %02x %02x %02x",
                        source->path, magic[0], magic[1], magic[2]);
    }
    int rank = magic[3];
    if (rank > WK_MAX_RANK) {
        return wki_fail(WK_ERROR_FORMAT, "'%s' has %d dimensions, and a tensor has at most %d", source->path, rank,
                        WK_MAX_RANK);
    }
    if (wki_data_file_read(source, sizeof magic, (size_t)rank * sizeof sizes[0], sizes)) {
        return wk_error();
    }
    layout->type = type_with_code(magic[2]);
    layout->big_endian = true;
    layout->offset = sizeof magic + (size_t)rank * sizeof sizes[0];
    layout->shape.n = rank;
    for (int d = 0; d < rank; d++) {
        layout->shape.v[d] = (int64_t)sizes[d][0] << 24 | sizes[d][1] << 16 | sizes[d][2] << 8 | sizes[d][3];
    }
    return WK_OK;
}

wk_tensor *wk_read_idx(const char *path) {
    bool entered = wki_enter("read_idx", WKI_CALLER);
    wk_tensor *t = wki_array_read(path, read_header);
    wki_leave(entered);
    return t;
}

wk_dataset *wk_idx_dataset(const char *inputs_path, const char *targets_path) {
    bool entered = wki_enter("idx_dataset", WKI_CALLER);
    wk_dataset *dataset = wki_array_dataset(inputs_path, targets_path, read_header);
    wki_leave(entered);
    return dataset;
}
