/* Reading HDF5 files that nobody vouches for: for checkpoints and for datasets. Only with WICK_WITH_HDF5.
 *
 * No other file is opened and no plug-in loaded, all sizes count against the input's memory limit, and HDF5 prints
 * nothing. A file, with its datasets, serves one thread at a time:
 *
 *     wki_input input;
 *     wki_hdf5_file file = {0};
 *     wki_hdf5_dataset dataset = {0};
 *     if (!wki_input_open(&input, path, 0) && !wki_hdf5_open(&file, &input) &&
 *         !wki_hdf5_dataset_open(&dataset, &file, "x")) { ... wki_hdf5_read_rows(&dataset, 0, 32, out, WK_F32) ... }
 *     wki_hdf5_dataset_close(&dataset);
 *     wki_hdf5_close(&file);
 *     wki_input_close(&input);
 *
 * The three must stay in place while they are open. */
#ifndef WICK_TRAIN_CHECKPOINT_HDF5_FILE_H
#define WICK_TRAIN_CHECKPOINT_HDF5_FILE_H

#include "core/state/region.h"
#include "train/checkpoint/hdf5_driver.h"
#include "train/checkpoint/input.h"
#include "train/checkpoint/number_types.h"

/* Limits on a name, which keep HDF5's recursion and a message short. */
enum { WKI_HDF5_MOST_LEVELS = 64, WKI_HDF5_LONGEST_NAME = 4096 };

/* Every direct call of HDF5 goes between these two, which nest. They hold a lock, since HDF5 may be built without one,
 * and turn off its printing and its plug-ins, which are the host program's settings again afterwards. The functions of
 * this header do it themselves. */
void wki_hdf5_enter(void);
void wki_hdf5_leave(void);

/* Closes an id of any kind; a negative or zero one is ignored. */
void wki_hdf5_release(hid_t id);

typedef struct {
    const char *path;
    wki_input *input; /* NULL while writing */
    wki_hdf5_channel channel;
    hid_t id;
} wki_hdf5_file;

/* Closing is right after a failure too, and for a zeroed struct. */
wk_status wki_hdf5_open(wki_hdf5_file *file, wki_input *input);
wk_status wki_hdf5_create(wki_hdf5_file *file, int descriptor, const char *path, hid_t creation);
wk_status wki_hdf5_close(wki_hdf5_file *file);

/* Raises the error for the HDF5 call that has just failed, on the entry `name` unless it is NULL. */
wk_status wki_hdf5_fail(const wki_hdf5_file *file, const char *name);

/* Calls `visit`, until it fails, for each dataset whose name starts with `prefix`, which may be NULL. Names have no
 * leading slash. Any link but a hard one that could lead to such a name is refused. */
wk_status wki_hdf5_visit(wki_hdf5_file *file, const char *prefix, wk_status (*visit)(const char *name, void *user),
                         void *user);

enum { WKI_HDF5_MOST_FILTERS = 4 };

typedef struct {
    wki_hdf5_file *file;
    const char *name;
    hid_t id, type_id;

    wk_ints shape;
    const char *type_name;       /* "float16", "text", "compound" */
    const wki_number_type *type; /* NULL unless it holds numbers that can be read */
    bool is_text;                /* one string */
    bool is_chunked, is_compact, has_checksum;
    wk_ints piece; /* reading is quickest in blocks of this shape */

    size_t element_bytes;
    bool is_swapped, is_unusual; /* big-endian; of a layout that only HDF5 can convert */
    H5Z_filter_t filters[WKI_HDF5_MOST_FILTERS];
    int filter_count;
    bool filters_skip_edges;
    wki_input_buffer buffers[2]; /* the first holds what was read last */
    wk_ints buffered_chunk;      /* where that starts, if it is a chunk; otherwise empty */
    void *inflater;
} wki_hdf5_dataset;

/* `dataset` is zeroed or open; in the latter case it keeps its buffers. `name` is borrowed while it is open.
 * WK_ERROR_NOT_FOUND if there is no such name. A type that cannot be read is an error only once it is read. */
wk_status wki_hdf5_dataset_open(wki_hdf5_dataset *dataset, wki_hdf5_file *file, const char *name);
void wki_hdf5_dataset_close(wki_hdf5_dataset *dataset);

/* Fails, naming the type, unless the dataset holds numbers. */
wk_status wki_hdf5_check_numeric(const wki_hdf5_dataset *dataset);

/* The values of a block that lies within one piece, in type->dtype, checked against their checksum if they have one.
 * They last until the next read. Values that were never written are an error. */
wk_status wki_hdf5_read_piece(wki_hdf5_dataset *dataset, wki_block block, wki_region *values);

/* `count` rows from `first` on, which the dataset has, converted to `dtype` in row-major order. */
wk_status wki_hdf5_read_rows(wki_hdf5_dataset *dataset, int64_t first, int64_t count, void *out, wk_dtype dtype);

/* The text, which lasts until the next read; NULL with an error raised. */
const char *wki_hdf5_read_text(wki_hdf5_dataset *dataset);

#endif
