/* Opening a dataset, refusing layouts that lead outside the file, and reading it in blocks. */
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/checkpoint/hdf5_codec.h"

static wk_status refuse(const wki_hdf5_dataset *dataset, const char *problem) {
    return wki_fail(WK_ERROR_FORMAT, "'%s' in '%s' %s", dataset->name, dataset->file->path, problem);
}

static wk_status fail(const wki_hdf5_dataset *dataset) {
    return wki_hdf5_fail(dataset->file, dataset->name);
}

static herr_t refuse_external_link(const char *parent_file, const char *parent_group, const char *file,
                                   const char *object, unsigned *flags, hid_t access_list, void *dataset) {
    (void)parent_file, (void)parent_group, (void)file, (void)object, (void)flags, (void)access_list;
    refuse(dataset, "is an external link, which is not followed. Store the values themselves.");
    return -1;
}

static wk_status open_object(wki_hdf5_dataset *dataset) {
    hid_t file = dataset->file->id;
    hid_t access = H5Pcreate(H5P_LINK_ACCESS);
    if (H5Pset_elink_cb(access, refuse_external_link, dataset) < 0) {
        fail(dataset);
    } else {
        dataset->id = H5Oopen(file, dataset->name, access);
    }
    if (dataset->id < 0) {
        hid_t cause = H5Eget_current_stack();
        bool exists = H5Lexists(file, dataset->name, access) > 0;
        H5Eset_current_stack(cause);
        if (exists) {
            fail(dataset);
        } else {
            wki_fail(WK_ERROR_NOT_FOUND, "'%s' has no dataset '%s'", dataset->file->path, dataset->name);
        }
    } else if (!wk_error() && H5Iget_type(dataset->id) != H5I_DATASET) {
        refuse(dataset, "is not a dataset");
    }
    wki_hdf5_release(access);
    return wk_error();
}

/* Sizes that overflow come out negative, which wki_shape_count refuses. */
static wk_ints ints_of(const hsize_t *sizes, int rank) {
    wk_ints ints = {.n = rank};
    for (int d = 0; d < rank; d++) {
        ints.v[d] = sizes[d] > INT64_MAX ? -1 : (int64_t)sizes[d];
    }
    return ints;
}

static wk_status read_shape_and_type(wki_hdf5_dataset *dataset) {
    hsize_t sizes[H5S_MAX_RANK];
    hid_t space = H5Dget_space(dataset->id);
    int rank = space < 0 ? -1 : H5Sget_simple_extent_dims(space, sizes, NULL);
    dataset->type_id = rank < 0 ? -1 : H5Dget_type(dataset->id);
    if (dataset->type_id < 0) {
        fail(dataset);
    } else if (rank > WK_MAX_RANK || H5Sget_simple_extent_type(space) == H5S_NULL) {
        dataset->type_name = rank > WK_MAX_RANK ? "rank above 8" : "no shape";
    } else {
        dataset->shape = ints_of(sizes, rank);
        wki_hdf5_classify(dataset);
    }
    wki_hdf5_release(space);
    if (wki_shape_count(dataset->shape) < 0) {
        refuse(dataset, "has more elements than any memory holds");
    }
    return wk_error();
}

static wk_status read_filters(wki_hdf5_dataset *dataset, hid_t creation) {
    int count = H5Pget_nfilters(creation);
    if (count < 0 || count > WKI_HDF5_MOST_FILTERS) {
        return refuse(dataset, "has too many filters");
    }
    for (int i = 0; i < count; i++) {
        char name[64] = "";
        H5Z_filter_t filter = H5Pget_filter2(creation, (unsigned)i, NULL, &(size_t){0}, NULL, sizeof name, name, NULL);
        if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32) {
            return wki_fail(WK_ERROR_FORMAT,
                            "'%s' in '%s' needs filter %d (%.63s), but only gzip, shuffle and fletcher32 are read",
                            dataset->name, dataset->file->path, filter, name);
        }
        dataset->filters[dataset->filter_count++] = filter;
        dataset->has_checksum = dataset->has_checksum || filter == H5Z_FILTER_FLETCHER32;
    }
    return WK_OK;
}

static wk_status read_chunking(wki_hdf5_dataset *dataset, hid_t creation) {
    hsize_t sizes[H5S_MAX_RANK];
    unsigned options = 0;
    int rank = H5Pget_chunk(creation, H5S_MAX_RANK, sizes);
    if (rank < 0 || H5Pget_chunk_opts(creation, &options) < 0) {
        return fail(dataset);
    }
    dataset->filters_skip_edges = options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS;
    if (rank > 0 && rank == dataset->shape.n) {
        dataset->piece = ints_of(sizes, rank);
        int64_t count = wki_shape_count(dataset->piece);
        if (count > 0 && dataset->element_bytes <= (uint64_t)(INT64_MAX / count)) {
            return read_filters(dataset, creation);
        }
    }
    return wki_input_damaged(dataset->file->input, "the chunks of '%s' do not fit its shape", dataset->name);
}

static wk_status describe(wki_hdf5_dataset *dataset) {
    hid_t creation = H5Dget_create_plist(dataset->id);
    H5D_layout_t layout = creation < 0 ? H5D_LAYOUT_ERROR : H5Pget_layout(creation);
    dataset->is_chunked = layout == H5D_CHUNKED;
    dataset->is_compact = layout == H5D_COMPACT;
    /* The layout comes first: merely asking for a virtual dataset's shape can open its sources. */
    if (layout == H5D_LAYOUT_ERROR) {
        fail(dataset);
    } else if (layout == H5D_VIRTUAL || H5Pget_external_count(creation) != 0) {
        refuse(dataset, "keeps its values in external files, which are not opened. Store the values themselves.");
    } else if (!read_shape_and_type(dataset) && (dataset->type || dataset->is_text)) {
        dataset->piece = wki_piece_shape(dataset->shape, dataset->type ? wk_dtype_size(dataset->type->dtype) : 1);
        if (dataset->is_chunked) {
            read_chunking(dataset, creation);
        }
    }
    wki_hdf5_release(creation);
    return wk_error();
}

/* Leaves the dataset closed, with nothing but its file and its buffers. */
static void forget(wki_hdf5_dataset *dataset, wki_hdf5_file *file) {
    wki_hdf5_release(dataset->type_id);
    wki_hdf5_release(dataset->id);
    *dataset = (wki_hdf5_dataset){
        .file = file, .buffers = {dataset->buffers[0], dataset->buffers[1]}, .inflater = dataset->inflater};
}

wk_status wki_hdf5_dataset_open(wki_hdf5_dataset *dataset, wki_hdf5_file *file, const char *name) {
    wki_hdf5_enter();
    forget(dataset, file);
    dataset->name = name;
    if (wk_error() || open_object(dataset) || describe(dataset)) {
        forget(dataset, file);
    }
    wki_hdf5_leave();
    return wk_error();
}

void wki_hdf5_dataset_close(wki_hdf5_dataset *dataset) {
    wki_hdf5_enter();
    forget(dataset, NULL);
    wki_hdf5_leave();
    wki_hdf5_free_inflater(dataset);
    wki_free(dataset->buffers[0].data);
    wki_free(dataset->buffers[1].data);
    *dataset = (wki_hdf5_dataset){0};
}

wk_status wki_hdf5_check_numeric(const wki_hdf5_dataset *dataset) {
    return dataset->type ? WK_OK
                         : wki_fail(WK_ERROR_DTYPE, "'%s' in '%s' cannot be read as numbers (%s)", dataset->name,
                                    dataset->file->path, dataset->type_name);
}

/* HDF5 gives zeros, and no error, for a dataset that was made but never filled. */
static wk_status check_written(const wki_hdf5_dataset *dataset, uint64_t bytes) {
    hsize_t stored = H5Dget_storage_size(dataset->id);
    if (stored >= bytes && stored <= dataset->file->input->size) {
        return WK_OK;
    }
    return wki_input_damaged(dataset->file->input, "the values of '%s' were never written", dataset->name);
}

/* Puts a block of a dataset that has no chunks into the first buffer, as it is stored. */
static wk_status read_plain(wki_hdf5_dataset *dataset, wki_block block, uint64_t room) {
    if (check_written(dataset, (uint64_t)wki_shape_count(dataset->shape) * dataset->element_bytes) ||
        wki_hdf5_reserve(dataset, room)) {
        return wk_error();
    }
    wki_hdf5_sizes start = wki_hdf5_sizes_of(block.start);
    wki_hdf5_sizes sizes = wki_hdf5_sizes_of(block.shape);
    hid_t in_memory = H5Screate_simple(block.shape.n, sizes.v, NULL);
    hid_t in_file = H5Dget_space(dataset->id);
    if ((block.shape.n > 0 && H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.v, NULL, sizes.v, NULL) < 0) ||
        H5Dread(dataset->id, dataset->type_id, in_memory, in_file, H5P_DEFAULT, dataset->buffers[0].data) < 0) {
        fail(dataset);
    }
    wki_hdf5_release(in_file);
    wki_hdf5_release(in_memory);
    return wk_error();
}

/* Fills the first buffer with `stored`, which is a whole chunk if there are chunks. */
static wk_status read_numbers(wki_hdf5_dataset *dataset, wki_block stored) {
    size_t count = (size_t)wki_shape_count(stored.shape);
    size_t wide = wk_dtype_size(dataset->type->dtype);
    uint64_t room = count * (wide > dataset->element_bytes ? wide : dataset->element_bytes);
    dataset->buffered_chunk = WK_NO_DIMS;
    wki_hdf5_enter();
    if (!(dataset->is_chunked ? wki_hdf5_read_chunk(dataset, stored.start, room) : read_plain(dataset, stored, room)) &&
        !wki_hdf5_convert(dataset, dataset->buffers[0].data, count) && dataset->is_chunked) {
        dataset->buffered_chunk = stored.start;
    }
    wki_hdf5_leave();
    return wk_error();
}

wk_status wki_hdf5_read_piece(wki_hdf5_dataset *dataset, wki_block block, wki_region *values) {
    if (wki_hdf5_check_numeric(dataset)) {
        return wk_error();
    }
    wki_block stored = dataset->is_chunked ? (wki_block){block.start, dataset->piece} : block;
    for (int d = 0; d < block.start.n; d++) {
        block.start.v[d] = dataset->is_chunked ? block.start.v[d] % dataset->piece.v[d] : 0;
        stored.start.v[d] -= block.start.v[d];
    }
    bool is_buffered = dataset->is_chunked && wki_ints_equal(dataset->buffered_chunk, stored.start);
    if (!is_buffered && read_numbers(dataset, stored)) {
        return wk_error();
    }
    *values = wki_region_block(wki_host_region(dataset->buffers[0].data, stored.shape, dataset->type->dtype), block);
    return WK_OK;
}

wk_status wki_hdf5_read_rows(wki_hdf5_dataset *dataset, int64_t first, int64_t count, void *out, wk_dtype dtype) {
    if (wki_hdf5_check_numeric(dataset) || count == 0 || wki_shape_count(dataset->shape) == 0) {
        return wk_error();
    }
    /* The walk starts at the piece that holds the first row, and leaves out the rows before that one. */
    int64_t lead = first % dataset->piece.v[0];
    wk_ints shape = dataset->shape;
    shape.v[0] = lead + count;
    wki_region rows = wki_host_region(out, shape, dtype);
    for (wki_walk walk = wki_walk_begin(shape, dataset->piece); wki_walk_next(&walk);) {
        wki_block to = walk.block;
        if (to.start.v[0] == 0) {
            to.shape.v[0] -= lead;
        } else {
            to.start.v[0] -= lead;
        }
        wki_block from = to;
        from.start.v[0] += first;
        wki_region values = {0};
        if (wki_hdf5_read_piece(dataset, from, &values) || wki_region_copy(wki_region_block(rows, to), values)) {
            return wk_error();
        }
    }
    return WK_OK;
}

/* What h5py makes of a str. HDF5 allocates whatever length the dataset states, so that is looked at first. */
static wk_status read_variable_text(wki_hdf5_dataset *dataset, size_t *length) {
    enum { COPIES = 3 }; /* HDF5 makes two */
    wki_input *input = dataset->file->input;
    uint32_t stated = 0;
    if (dataset->is_chunked || dataset->is_compact) {
        return refuse(dataset, "is a text of variable length, which is read only from the contiguous layout");
    }
    if (check_written(dataset, sizeof stated) ||
        wki_input_read(input, H5Dget_offset(dataset->id), &stated, sizeof stated) ||
        wki_hdf5_reserve(dataset, COPIES * (uint64_t)stated + 1)) {
        return wk_error();
    }
    char *text = NULL;
    if (H5Dread(dataset->id, dataset->type_id, H5S_ALL, H5S_ALL, H5P_DEFAULT, (void *)&text) < 0) {
        return fail(dataset);
    }
    *length = text ? strnlen(text, stated) : 0;
    memcpy(dataset->buffers[0].data, text ? text : "", *length);
    H5free_memory(text);
    return WK_OK;
}

static wk_status read_fixed_text(wki_hdf5_dataset *dataset, size_t *length) {
    wki_block whole = {{.n = dataset->shape.n}, dataset->shape};
    uint64_t room = (uint64_t)wki_shape_count(dataset->piece) * dataset->element_bytes + 1;
    if (dataset->is_chunked ? wki_hdf5_read_chunk(dataset, whole.start, room) : read_plain(dataset, whole, room)) {
        return wk_error();
    }
    const char *text = (const char *)dataset->buffers[0].data;
    *length = strnlen(text, dataset->element_bytes);
    bool is_padded = H5Tget_strpad(dataset->type_id) == H5T_STR_SPACEPAD; /* as Fortran does */
    while (is_padded && *length > 0 && text[*length - 1] == ' ') {
        --*length;
    }
    return WK_OK;
}

const char *wki_hdf5_read_text(wki_hdf5_dataset *dataset) {
    size_t length = 0;
    wki_hdf5_enter();
    (H5Tis_variable_str(dataset->type_id) > 0 ? read_variable_text : read_fixed_text)(dataset, &length);
    wki_hdf5_leave();
    if (wk_error()) {
        return NULL;
    }
    dataset->buffers[0].data[length] = '\0';
    return (const char *)dataset->buffers[0].data;
}
