/* An HDF5 file as a checkpoint: every dataset is an entry. */
#include <string.h>

#include "core/runtime/allocator.h"
#include "train/checkpoint/formats.h"
#include "train/checkpoint/hdf5_file.h"

typedef struct {
    wki_hdf5_file file;
    wki_hdf5_dataset dataset; /* one at a time, since HDF5 takes tens of kilobytes for each */
} hdf5_reader;

static void close_reader(void *user) {
    hdf5_reader *reader = user;
    wki_hdf5_dataset_close(&reader->dataset);
    wki_hdf5_close(&reader->file);
    wki_free(reader);
}

static wki_hdf5_dataset *dataset_of(wki_source *source, const wki_stored *stored) {
    hdf5_reader *reader = ((wk_checkpoint *)source)->reader;
    const char *key = ((const wki_file_entry *)stored)->key;
    if (reader->dataset.name != key && wki_hdf5_dataset_open(&reader->dataset, &reader->file, key)) {
        return NULL;
    }
    /* Only a program that writes into the file meanwhile can do this. */
    wki_hdf5_dataset *dataset = &reader->dataset;
    if (dataset->is_text != stored->is_text || (dataset->type && !(wki_ints_equal(dataset->shape, stored->shape) &&
                                                                   wki_ints_equal(dataset->piece, stored->piece)))) {
        wki_input_damaged(reader->file.input, "'%s' changed while the file was open", key);
        return NULL;
    }
    return dataset;
}

static wk_status read_block(wki_source *source, const wki_stored *stored, wki_block block, wki_region *values) {
    wki_hdf5_dataset *dataset = dataset_of(source, stored);
    return dataset ? wki_hdf5_read_piece(dataset, block, values) : wk_error();
}

static wk_status verify(wki_source *source, const wki_stored *stored) {
    wki_hdf5_dataset *dataset = dataset_of(source, stored);
    if (dataset && stored->is_text) {
        wki_hdf5_read_text(dataset);
    } else if (dataset && !wki_hdf5_check_numeric(dataset)) {
        wki_region values;
        wki_walk walk = wki_walk_begin(stored->shape, stored->piece);
        while (wki_walk_next(&walk) && !wki_hdf5_read_piece(dataset, walk.block, &values)) {
        }
    }
    return wk_error();
}

static char *read_text(wki_source *source, const wki_stored *stored) {
    wki_hdf5_dataset *dataset = dataset_of(source, stored);
    const char *text = dataset ? wki_hdf5_read_text(dataset) : NULL;
    return text && !wki_input_claim(dataset->file->input, strlen(text), dataset->name) ? wki_strdup(text) : NULL;
}

/* Reads a root attribute of one number of that class. False if it is absent, or is something else. */
static bool read_attribute(const wki_hdf5_file *file, const char *name, hid_t wanted, void *value) {
    hid_t attribute = H5Aopen(file->id, name, H5P_DEFAULT);
    hid_t space = H5Aget_space(attribute);
    hid_t type = H5Aget_type(attribute);
    bool found = H5Sget_simple_extent_npoints(space) == 1 && H5Tget_class(type) == H5Tget_class(wanted) &&
                 H5Tget_size(type) <= sizeof(int64_t) && H5Tget_offset(type) == 0 &&
                 H5Tget_precision(type) == 8 * H5Tget_size(type) && H5Aread(attribute, wanted, value) >= 0;
    wki_hdf5_release(type);
    wki_hdf5_release(space);
    wki_hdf5_release(attribute);
    return found;
}

static wk_status read_attributes(wk_checkpoint *checkpoint, const wki_hdf5_file *file) {
    wki_hdf5_enter();
    htri_t has_version = H5Aexists(file->id, "format_version");
    int64_t version = 0;
    if (has_version < 0) {
        wki_hdf5_fail(file, NULL);
    } else if (has_version) {
        read_attribute(file, "format_version", H5T_NATIVE_INT64, &version);
        read_attribute(file, "score", H5T_NATIVE_DOUBLE, &checkpoint->score);
        wki_checkpoint_set_version(checkpoint, version);
    }
    wki_hdf5_leave();
    return wk_error();
}

typedef struct {
    wk_checkpoint *checkpoint;
    const wk_load_options *options;
} listing;

static wk_status add_entry(const char *key, void *user) {
    const listing *list = user;
    hdf5_reader *reader = list->checkpoint->reader;
    wki_hdf5_dataset *dataset = &reader->dataset;
    wki_file_entry *entry = wki_checkpoint_add(list->checkpoint, key, list->options);
    if (!entry || wki_hdf5_dataset_open(dataset, &reader->file, entry->key)) {
        return wk_error();
    }
    entry->type = dataset->type;
    entry->type_name = dataset->type_name;
    entry->stored.is_text = dataset->is_text;
    entry->stored.shape = dataset->is_text ? WK_NO_DIMS : dataset->shape;
    entry->stored.piece = dataset->piece;
    entry->stored.dtype = dataset->type ? dataset->type->dtype : WK_U8;
    /* Compact values lie in the dataset's header, which has a checksum in the format that Wick writes. */
    entry->has_checksum = dataset->has_checksum || wki_shape_count(dataset->shape) == 0 ||
                          (dataset->is_compact && list->checkpoint->version > 0);
    return WK_OK;
}

wk_status wki_hdf5_read_entries(wk_checkpoint *checkpoint, const wk_load_options *options) {
    hdf5_reader *reader = wki_alloc_zeroed(1, sizeof *reader);
    checkpoint->reader = reader;
    checkpoint->close_reader = close_reader;
    checkpoint->source.verify = verify;
    checkpoint->source.read = read_block;
    checkpoint->source.read_text = read_text;
    if (!reader || wki_hdf5_open(&reader->file, &checkpoint->input) || read_attributes(checkpoint, &reader->file)) {
        return wk_error();
    }
    return wki_hdf5_visit(&reader->file, options->prefix, add_entry, &(listing){checkpoint, options});
}
