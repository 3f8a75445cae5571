/* Writing a state as safetensors. */
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/checkpoint/formats.h"
#include "train/checkpoint/safetensors.h"

enum { DATA_ALIGNMENT = 8 }; /* so that a reader can map the file and use the tensors in place */

typedef struct {
    const wki_entry *entry;
    const wki_number_type *type; /* NULL for a text */
    uint64_t begin, end;         /* from the end of the header */
    uint32_t checksum;
} item;

static wk_status out_of_memory(void) {
    return wki_fail(WK_ERROR_MEMORY, "out of memory for the safetensors header");
}

static bool is_utf8(const char *text) {
    json_t *string = json_string(text);
    json_decref(string);
    return string != NULL;
}

wk_status wki_safetensors_check_state(const wki_save_job *job) {
    for (size_t i = 0; i < job->state->count; i++) {
        const wki_entry *entry = job->state->entries[i];
        if (strcmp(entry->name, WKI_METADATA) == 0) {
            return wki_fail(WK_ERROR_ARGUMENT, "safetensors keeps the name '%s' for itself", entry->name);
        }
        if (!is_utf8(entry->name) || (entry->text && !is_utf8(entry->text))) {
            return wki_fail(WK_ERROR_ARGUMENT, "safetensors cannot hold '%s': its name or its text is not UTF-8",
                            entry->name);
        }
    }
    return WK_OK;
}

/* The widest types come first, which keeps every tensor aligned. */
static int compare_items(const void *left, const void *right) {
    const item *a = left;
    const item *b = right;
    size_t a_size = a->type ? a->type->size : 0;
    size_t b_size = b->type ? b->type->size : 0;
    return a_size != b_size ? (a_size > b_size ? -1 : 1) : strcmp(a->entry->name, b->entry->name);
}

static void lay_out(item *items, const wk_state *state) {
    for (size_t i = 0; i < state->count; i++) {
        const wki_entry *entry = state->entries[i];
        items[i] = (item){entry, entry->text ? NULL : wki_number_type_of(wki_entry_region(entry).dtype), 0, 0, 0};
    }
    qsort(items, state->count, sizeof *items, compare_items);
    uint64_t end = 0;
    for (item *it = items; it < items + state->count; it++) {
        it->begin = end;
        if (it->type) {
            end += (uint64_t)wki_shape_count(wki_entry_region(it->entry).shape) * it->type->size;
        } else {
            it->checksum = wki_safetensors_text_checksum(it->entry->name, it->entry->text);
        }
        it->end = end;
    }
}

/* Takes over `value`, which may be NULL for want of memory. */
static void set(json_t *object, const char *prefix, const char *name, json_t *value) {
    char *key = wki_concat(prefix, name);
    if (json_object_set_new(object, key, value) != 0) {
        out_of_memory();
    }
    wki_free(key);
}

static json_t *describe(const item *it) {
    wk_ints shape = wki_entry_region(it->entry).shape;
    json_t *sizes = json_array();
    for (int d = 0; d < shape.n; d++) {
        if (json_array_append_new(sizes, json_integer(shape.v[d])) != 0) {
            out_of_memory();
        }
    }
    return json_pack("{s:s, s:o, s:[I,I]}", "dtype", it->type->safetensors_name, "shape", sizes, "data_offsets",
                     (json_int_t)it->begin, (json_int_t)it->end);
}

static json_t *new_header(const item *items, const wki_save_job *job) {
    json_t *header = json_object();
    json_t *metadata = json_object();
    set(header, NULL, WKI_METADATA, json_incref(metadata));
    set(metadata, NULL, "format", json_string("pt")); /* PyTorch's layouts; the transformers package asks for it */
    set(metadata, NULL, WKI_VERSION_KEY, json_sprintf("%d", WKI_FORMAT_VERSION));
    if (!isnan(job->score)) {
        uint64_t bits = 0;
        memcpy(&bits, &job->score, sizeof bits);
        set(metadata, NULL, WKI_SCORE_KEY, json_sprintf("%016" PRIx64, bits));
    }
    for (const item *it = items; it < items + job->state->count && !wk_error(); it++) {
        set(metadata, WKI_CHECKSUM_KEY, it->entry->name, json_sprintf("%08" PRIx32, it->checksum));
        if (it->type) {
            set(header, NULL, it->entry->name, describe(it));
        } else {
            set(metadata, WKI_TEXT_KEY, it->entry->name, json_string(it->entry->text));
        }
    }
    json_decref(metadata);
    return header;
}

static wk_status write_bytes(const wki_save_job *job, int descriptor, uint64_t offset, const void *data, size_t size) {
    int error = wki_write_at(descriptor, offset, data, size);
    return error ? wki_fail_system(error, "write", job->path) : WK_OK;
}

/* Checksums have a fixed width, so the header's size is known before they are. */
static uint64_t measure_header(const item *items, const wki_save_job *job) {
    json_t *header = new_header(items, job);
    uint64_t size = wk_error() ? 0 : json_dumpb(header, NULL, 0, JSON_COMPACT);
    json_decref(header);
    if (size == 0) {
        out_of_memory();
    } else if (size > WKI_MOST_HEADER_BYTES) {
        wki_fail(WK_ERROR_ARGUMENT, "the names and texts take %" PRIu64 " bytes, but safetensors allows %d", size,
                 WKI_MOST_HEADER_BYTES);
    }
    return (size + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
}

static void write_header(const item *items, const wki_save_job *job, int descriptor, uint64_t size) {
    json_t *header = new_header(items, job);
    char *bytes = wk_error() ? NULL : wki_alloc(sizeof size + size);
    if (bytes) {
        memset(mempcpy(bytes, &size, sizeof size), ' ', size);
        if (json_dumpb(header, bytes + sizeof size, size, JSON_COMPACT) == 0) {
            out_of_memory();
        } else {
            write_bytes(job, descriptor, 0, bytes, sizeof size + size);
        }
    }
    wki_free(bytes);
    json_decref(header);
}

static void write_values(item *it, const wki_save_job *job, int descriptor, uint64_t offset, void *buffer) {
    wki_region values = wki_entry_region(it->entry);
    wki_fletcher32 sum = wki_safetensors_checksum_begin(it->entry->name, it->type->safetensors_name, values.shape);
    wk_ints piece = wki_piece_shape(values.shape, it->type->size);
    for (wki_walk walk = wki_walk_begin(values.shape, piece); wki_walk_next(&walk);) {
        size_t size = (size_t)wki_shape_count(walk.block.shape) * it->type->size;
        wki_region staged = wki_host_region(buffer, walk.block.shape, values.dtype);
        if (wki_region_copy(staged, wki_region_block(values, walk.block)) ||
            write_bytes(job, descriptor, offset, buffer, size)) {
            return;
        }
        wki_fletcher32_add(&sum, buffer, size);
        offset += size;
    }
    it->checksum = wki_fletcher32_end(sum);
}

wk_status wki_safetensors_write(const wki_save_job *job, int descriptor) {
    item *items = wki_alloc_array(job->state->count, sizeof *items);
    void *buffer = wki_alloc(WKI_PIECE_BYTES);
    if (items && buffer) {
        lay_out(items, job->state);
        uint64_t header_size = measure_header(items, job);
        for (item *it = items; it < items + job->state->count && it->type && !wk_error(); it++) {
            write_values(it, job, descriptor, sizeof header_size + header_size + it->begin, buffer);
        }
        write_header(items, job, descriptor, header_size);
    }
    wki_free(buffer);
    wki_free(items);
    return wk_error();
}
