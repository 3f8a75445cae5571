/* Writing a state as HDF5, with a checksum over every value. docs/checkpoints.md specifies the file. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/checkpoint/fletcher32.h"
#include "train/checkpoint/formats.h"
#include "train/checkpoint/hdf5_codec.h"

enum {
    MOST_COMPACT_BYTES = 60000, /* a header's message holds 64 KiB */
    MOST_COMPACT_LINKS = 8,     /* HDF5 moves a group's links out of its header from one more on */
    SPARE_LINK_BYTES = 24       /* on each of these, for the root's attributes */
};

typedef struct {
    wki_hdf5_file file;
    hid_t link_creation, group_creation;
    unsigned char *chunk; /* with room for its checksum */
    char group[WKI_HDF5_LONGEST_NAME + 1];
} hdf5_writer;

/* Why HDF5 cannot hold `name` as it is, or NULL. `part` is room for a copy. */
static const char *name_problem(const wk_state *state, const char *name, char *part) {
    if (strlen(name) > WKI_HDF5_LONGEST_NAME) {
        return "it is too long";
    }
    const char *start = name;
    for (int level = 0; level < WKI_HDF5_MOST_LEVELS; level++) {
        size_t length = strcspn(start, "/");
        if (length == 0 || (length == 1 && *start == '.')) {
            return "a part between its slashes is empty or \".\"";
        }
        if (!start[length]) {
            return NULL;
        }
        *(char *)mempcpy(part, name, (size_t)(start - name) + length) = '\0';
        if (wki_state_find(state, part)) {
            return "it lies inside another entry, which cannot be both a dataset and a group";
        }
        start += length + 1;
    }
    return "it has too many levels";
}

wk_status wki_hdf5_check_state(const wki_save_job *job) {
    char part[WKI_HDF5_LONGEST_NAME + 1];
    for (size_t i = 0; i < job->state->count; i++) {
        const char *name = job->state->entries[i]->name;
        const char *problem = name_problem(job->state, name, part);
        if (problem) {
            return wki_fail(WK_ERROR_ARGUMENT, "HDF5 cannot hold the name '%.200s': %s", name, problem);
        }
    }
    return WK_OK;
}

/* Passes on an id or a status, raising the error if it is a failure or if the disk has had one. */
static hid_t checked(const hdf5_writer *writer, hid_t result) {
    if (result < 0 || writer->file.channel.error) {
        wki_hdf5_fail(&writer->file, NULL);
    }
    return result;
}

static void write_attribute(const hdf5_writer *writer, const char *name, hid_t type, const void *value) {
    hid_t space = checked(writer, H5Screate(H5S_SCALAR));
    hid_t attribute = checked(writer, H5Acreate2(writer->file.id, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    checked(writer, H5Awrite(attribute, type, value));
    wki_hdf5_release(attribute);
    wki_hdf5_release(space);
}

/* Names come sorted, so a group exists exactly if the previous name lay in it. HDF5 can make groups along the way, but
 * would stamp them with the time. */
static void make_groups(hdf5_writer *writer, const char *name, const char *previous) {
    for (const char *slash = strchr(name, '/'); slash && !wk_error(); slash = strchr(slash + 1, '/')) {
        size_t length = (size_t)(slash - name);
        if (strncmp(name, previous, length + 1) != 0) {
            *(char *)mempcpy(writer->group, name, length) = '\0';
            wki_hdf5_release(checked(writer, H5Gcreate2(writer->file.id, writer->group, writer->link_creation,
                                                        writer->group_creation, H5P_DEFAULT)));
        }
    }
}

/* A scalar is compact, which puts it under its header's checksum. An array is in checksummed chunks. */
static hid_t create_dataset(const hdf5_writer *writer, const char *name, hid_t type, wk_ints shape, wk_ints chunk) {
    hid_t space = checked(writer, H5Screate_simple(shape.n, wki_hdf5_sizes_of(shape).v, NULL));
    hid_t creation = checked(writer, H5Pcreate(H5P_DATASET_CREATE));
    checked(writer, H5Pset_obj_track_times(creation, false));
    if (shape.n == 0) {
        checked(writer, H5Pset_layout(creation, H5D_COMPACT));
    } else if (wki_shape_count(shape) > 0) {
        checked(writer, H5Pset_chunk(creation, chunk.n, wki_hdf5_sizes_of(chunk).v));
        checked(writer, H5Pset_fletcher32(creation));
    }
    hid_t dataset = -1;
    if (!wk_error()) {
        dataset = checked(writer,
                          H5Dcreate2(writer->file.id, name, type, space, writer->link_creation, creation, H5P_DEFAULT));
    }
    wki_hdf5_release(creation);
    wki_hdf5_release(space);
    return dataset;
}

static void write_piece(const hdf5_writer *writer, hid_t dataset, hid_t type, wki_region values, wki_block block,
                        wk_ints chunk) {
    size_t size = (size_t)wki_shape_count(chunk) * wk_dtype_size(values.dtype);
    if (!wki_ints_equal(block.shape, chunk)) {
        memset(writer->chunk, 0, size);
    }
    wki_region staged = wki_host_region(writer->chunk, chunk, values.dtype);
    staged.shape = block.shape;
    if (wki_region_copy(staged, wki_region_block(values, block))) {
        return;
    }
    if (chunk.n == 0) {
        checked(writer, H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, writer->chunk));
        return;
    }
    uint32_t checksum = wki_fletcher32_of(writer->chunk, size);
    memcpy(writer->chunk + size, &checksum, sizeof checksum);
    checked(writer, H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, wki_hdf5_sizes_of(block.start).v, size + sizeof checksum,
                                   writer->chunk));
}

static void write_numbers(const hdf5_writer *writer, const wki_entry *entry) {
    wki_region values = wki_entry_region(entry);
    wk_ints chunk = wki_piece_shape(values.shape, wk_dtype_size(values.dtype));
    hid_t type = checked(writer, wki_hdf5_new_type(wki_number_type_of(values.dtype)));
    hid_t dataset = create_dataset(writer, entry->name, type, values.shape, chunk);
    for (wki_walk walk = wki_walk_begin(values.shape, chunk); !wk_error() && wki_walk_next(&walk);) {
        write_piece(writer, dataset, type, values, walk.block, chunk);
    }
    if (dataset > 0) {
        checked(writer, H5Dclose(dataset));
    }
    wki_hdf5_release(type);
}

/* Of fixed length, since HDF5 keeps other strings in a heap that has no checksum. */
static void write_text(const hdf5_writer *writer, const wki_entry *entry) {
    size_t size = strlen(entry->text) + 1;
    wk_ints shape = size <= MOST_COMPACT_BYTES ? WK_NO_DIMS : WK_INTS(1);
    hid_t type = checked(writer, H5Tcopy(H5T_C_S1));
    checked(writer, H5Tset_size(type, size));
    checked(writer, H5Tset_cset(type, H5T_CSET_UTF8));
    hid_t dataset = create_dataset(writer, entry->name, type, shape, shape);
    if (dataset > 0) {
        checked(writer, H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, entry->text));
        checked(writer, H5Dclose(dataset));
    }
    wki_hdf5_release(type);
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(wki_entry *const *)a)->name, (*(wki_entry *const *)b)->name);
}

static size_t longest_part(const wk_state *state) {
    size_t longest = 0;
    for (size_t i = 0; i < state->count; i++) {
        size_t length = 0;
        for (const char *c = state->entries[i]->name; *c; c++) {
            length = *c == '/' ? 0 : length + 1;
            longest = length > longest ? length : longest;
        }
    }
    return longest;
}

/* For a group, or for the file's root. With no times in them, equal states give equal files. The header has room for
 * all that it will hold: one that had to be continued elsewhere would escape the check in hdf5_header.h. */
static hid_t new_group_creation(const hdf5_writer *writer, hid_t list_class, const wk_state *state) {
    hid_t creation = checked(writer, H5Pcreate(list_class));
    checked(writer, H5Pset_obj_track_times(creation, false));
    checked(writer,
            H5Pset_est_link_info(creation, MOST_COMPACT_LINKS, (unsigned)longest_part(state) + SPARE_LINK_BYTES));
    return creation;
}

static void write_file(hdf5_writer *writer, const wki_save_job *job, wki_entry **entries) {
    writer->link_creation = checked(writer, H5Pcreate(H5P_LINK_CREATE));
    writer->group_creation = new_group_creation(writer, H5P_GROUP_CREATE, job->state);
    checked(writer, H5Pset_char_encoding(writer->link_creation, H5T_CSET_UTF8));
    write_attribute(writer, "format_version", H5T_STD_I64LE, &(int64_t){WKI_FORMAT_VERSION});
    if (!isnan(job->score)) {
        write_attribute(writer, "score", H5T_IEEE_F64LE, &job->score);
    }
    for (size_t i = 0; i < job->state->count && !wk_error(); i++) {
        make_groups(writer, entries[i]->name, i > 0 ? entries[i - 1]->name : "");
        (entries[i]->kind == WK_STATE_TEXT ? write_text : write_numbers)(writer, entries[i]);
    }
    wki_hdf5_release(writer->group_creation);
    wki_hdf5_release(writer->link_creation);
}

wk_status wki_hdf5_write(const wki_save_job *job, int descriptor) {
    hdf5_writer writer = {.file.path = job->path, .chunk = wki_alloc(WKI_PIECE_BYTES + sizeof(uint32_t))};
    wki_entry **entries = wki_alloc_array(job->state->count, sizeof *entries);
    if (writer.chunk && entries) {
        for (size_t i = 0; i < job->state->count; i++) {
            entries[i] = job->state->entries[i];
        }
        qsort(entries, job->state->count, sizeof *entries, compare_names);
        wki_hdf5_enter();
        hid_t creation = new_group_creation(&writer, H5P_FILE_CREATE, job->state);
        if (!wki_hdf5_create(&writer.file, descriptor, job->path, creation)) {
            write_file(&writer, job, entries);
        }
        wki_hdf5_release(creation);
        wki_hdf5_close(&writer.file);
        wki_hdf5_leave();
    }
    wki_free(entries);
    wki_free(writer.chunk);
    return wk_error();
}
