/* Reading a chunk as it is stored, and undoing its filters: Fletcher-32, shuffle and gzip.
 *
 * HDF5 can do this itself, but it inflates a chunk to whatever size the stream asks for, reads past the end of one that
 * comes out short, and sums several times more slowly than the file can be read. */
#include <string.h>
#if WICK_WITH_ZLIB
#include "train/checkpoint/zlib_stream.h"
#endif

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/checkpoint/fletcher32.h"
#include "train/checkpoint/hdf5_codec.h"

enum { CHECKSUM_BYTES = sizeof(uint32_t) };

/* Each step reads `*size` bytes in the first buffer, and leaves its result there. False means that they are damaged. */
static bool check_sum(const wki_hdf5_dataset *dataset, size_t *size) {
    if (*size < CHECKSUM_BYTES) {
        return false;
    }
    *size -= CHECKSUM_BYTES;
    uint32_t stored = 0;
    memcpy(&stored, dataset->buffers[0].data + *size, sizeof stored);
    return stored == wki_fletcher32_of(dataset->buffers[0].data, *size);
}

static void swap_buffers(wki_hdf5_dataset *dataset) {
    wki_input_buffer first = dataset->buffers[0];
    dataset->buffers[0] = dataset->buffers[1];
    dataset->buffers[1] = first;
}

/* Shuffling stores every element's first byte, then every second byte, and so on. */
static void unshuffle(wki_hdf5_dataset *dataset, size_t size) {
    const unsigned char *in = dataset->buffers[0].data;
    unsigned char *out = dataset->buffers[1].data;
    size_t width = dataset->element_bytes;
    size_t count = size / width;
    for (size_t byte = 0; byte < width && count > 0; byte++) {
        for (size_t i = 0; i < count; i++) {
            out[i * width + byte] = in[byte * count + i];
        }
    }
    memcpy(out + count * width, in + count * width, size % width);
    swap_buffers(dataset);
}

#if WICK_WITH_ZLIB
void wki_hdf5_free_inflater(wki_hdf5_dataset *dataset) {
    if (dataset->inflater) {
        inflateEnd(dataset->inflater);
        wki_free(dataset->inflater);
    }
}

static bool gunzip(wki_hdf5_dataset *dataset, size_t *size) {
    z_stream *stream = dataset->inflater;
    if (!stream) {
        stream = wki_alloc(sizeof *stream);
        if (!stream) {
            return false;
        }
        *stream = wki_zlib_stream();
        if (inflateInit(stream) != Z_OK) {
            wki_free(stream);
            return false;
        }
        dataset->inflater = stream;
    }
    size_t capacity = dataset->buffers[1].capacity;
    inflateReset(stream);
    stream->next_in = dataset->buffers[0].data;
    stream->avail_in = *size < UINT32_MAX ? (uInt)*size : UINT32_MAX;
    stream->next_out = dataset->buffers[1].data;
    stream->avail_out = capacity < UINT32_MAX ? (uInt)capacity : UINT32_MAX;
    bool is_whole = inflate(stream, Z_FINISH) == Z_STREAM_END;
    *size = stream->total_out;
    swap_buffers(dataset);
    return is_whole;
}
#else
void wki_hdf5_free_inflater(wki_hdf5_dataset *dataset) {
    (void)dataset;
}

static bool gunzip(wki_hdf5_dataset *dataset, size_t *size) {
    *size = 0;
    wki_fail(WK_ERROR_UNSUPPORTED, "'%s' in '%s' is gzipped, but Wick was built with WICK_WITH_ZLIB=OFF", dataset->name,
             dataset->file->path);
    return false;
}
#endif

static bool passes_an_edge(const wki_hdf5_dataset *dataset, wk_ints start) {
    for (int d = 0; d < start.n; d++) {
        if (dataset->piece.v[d] > dataset->shape.v[d] - start.v[d]) {
            return true;
        }
    }
    return false;
}

/* The two buffers change places, so they are kept at one size: what was read once can then be read with no memory. */
wk_status wki_hdf5_reserve(wki_hdf5_dataset *dataset, uint64_t room) {
    wki_input *input = dataset->file->input;
    bool needs_two = dataset->filter_count > (dataset->has_checksum ? 1 : 0) || dataset->buffers[1].capacity > 0;
    if (!wki_input_reserve(input, &dataset->buffers[0], room, dataset->name) && needs_two) {
        wki_input_reserve(input, &dataset->buffers[1], dataset->buffers[0].capacity, dataset->name);
    }
    return wk_error();
}

static wk_status read_stored(wki_hdf5_dataset *dataset, wk_ints start, uint64_t room, size_t *size, uint32_t *skipped) {
    wki_input *input = dataset->file->input;
    wki_hdf5_sizes offset = wki_hdf5_sizes_of(start);
    hsize_t stored = 0;
    if (H5Dget_chunk_storage_size(dataset->id, offset.v, &stored) < 0 || stored == 0 || stored > input->size) {
        return dataset->file->channel.error
                   ? wki_hdf5_fail(dataset->file, dataset->name)
                   : wki_input_damaged(input, "the values of '%s' at %s were never written, or cannot be found",
                                       dataset->name, wki_ints_text(start).text);
    }
    *size = stored;
    room = (stored > room ? stored : room) + (uint64_t)CHECKSUM_BYTES * WKI_HDF5_MOST_FILTERS;
    if (wki_hdf5_reserve(dataset, room)) {
        return wk_error();
    }
#if H5_VERSION_GE(2, 0, 0)
    herr_t result = H5Dread_chunk2(dataset->id, H5P_DEFAULT, offset.v, skipped, dataset->buffers[0].data, size);
#else
    herr_t result = H5Dread_chunk(dataset->id, H5P_DEFAULT, offset.v, skipped, dataset->buffers[0].data);
#endif
    return result < 0 || *size != stored ? wki_hdf5_fail(dataset->file, dataset->name) : WK_OK;
}

wk_status wki_hdf5_read_chunk(wki_hdf5_dataset *dataset, wk_ints start, uint64_t room) {
    size_t size = 0;
    uint32_t skipped = 0; /* a bit for each filter */
    if (read_stored(dataset, start, room, &size, &skipped)) {
        return wk_error();
    }
    if (dataset->filters_skip_edges && passes_an_edge(dataset, start)) {
        skipped = UINT32_MAX;
    }
    const char *problem = NULL;
    for (int i = dataset->filter_count - 1; i >= 0 && !problem; i--) {
        if (skipped >> i & 1) {
            continue;
        }
        if (dataset->filters[i] == H5Z_FILTER_SHUFFLE) {
            unshuffle(dataset, size);
        } else if (dataset->filters[i] == H5Z_FILTER_DEFLATE) {
            problem = gunzip(dataset, &size) ? NULL : "cannot be decompressed";
        } else {
            problem = check_sum(dataset, &size) ? NULL : "do not match their checksum";
        }
    }
    if (!problem && size != (uint64_t)wki_shape_count(dataset->piece) * dataset->element_bytes) {
        problem = "are of the wrong size";
    }
    return problem ? wki_input_damaged(dataset->file->input, "the values of '%s' at %s %s", dataset->name,
                                       wki_ints_text(start).text, problem)
                   : WK_OK;
}
