/* A safetensors file as a checkpoint. Its whole header is checked before any of it is believed. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/checkpoint/formats.h"
#include "train/checkpoint/safetensors.h"

/* Bounds on what Jansson allocates: for an object, for any other value or a key, and for each byte of text. */
enum { OBJECT_BYTES = 320, VALUE_BYTES = 128, TEXT_COPIES = 6 };

typedef struct {
    uint64_t begin, end;
} extent;

typedef struct {
    wk_checkpoint *checkpoint;
    const wk_load_options *options;
    json_t *header, *metadata;
    uint64_t data_start;
    extent *extents;
    size_t extent_count;
    size_t checksum_count, entry_count; /* in the whole file */
} parser;

static void close_reader(void *buffer) {
    wki_free(((wki_input_buffer *)buffer)->data);
    wki_free(buffer);
}

/* The stored bytes of a block, in a buffer with room to widen them. A piece is one run in the file. */
static unsigned char *read_bytes(wk_checkpoint *checkpoint, const wki_file_entry *entry, wki_block block) {
    wki_input_buffer *buffer = checkpoint->reader;
    size_t count = (size_t)wki_shape_count(block.shape);
    uint64_t offset = entry->offset + (uint64_t)wki_block_position(block, entry->stored.shape) * entry->type->size;
    if (wki_input_reserve(&checkpoint->input, buffer, count * wk_dtype_size(entry->stored.dtype), entry->key) ||
        wki_input_read(&checkpoint->input, offset, buffer->data, count * entry->type->size)) {
        return NULL;
    }
    return buffer->data;
}

static wk_status read_block(wki_source *source, const wki_stored *stored, wki_block block, wki_region *values) {
    wk_checkpoint *checkpoint = (wk_checkpoint *)source;
    const wki_file_entry *entry = (const wki_file_entry *)stored;
    unsigned char *bytes = read_bytes(checkpoint, entry, block);
    if (bytes && !wki_widen(entry->type, bytes, (size_t)wki_shape_count(block.shape))) {
        wki_input_beyond_int64(&checkpoint->input, entry->key);
    }
    *values = wki_host_region(bytes, block.shape, stored->dtype);
    return wk_error();
}

static wk_status compare_checksum(const wk_checkpoint *checkpoint, const wki_file_entry *entry, uint32_t checksum) {
    if (entry->has_checksum && checksum != entry->checksum) {
        return wki_input_damaged(&checkpoint->input,
                                 "the values of '%s' do not match their checksum. If another program changed them, "
                                 "have it drop the metadata that starts with \"wick.\".",
                                 entry->key);
    }
    return WK_OK;
}

static wk_status verify(wki_source *source, const wki_stored *stored) {
    wk_checkpoint *checkpoint = (wk_checkpoint *)source;
    const wki_file_entry *entry = (const wki_file_entry *)stored;
    if (stored->is_text) {
        return compare_checksum(checkpoint, entry, wki_safetensors_text_checksum(entry->key, entry->text));
    }
    if (!entry->type) {
        return wki_fail(WK_ERROR_DTYPE, "'%s' in %s cannot be read as numbers (%s)", entry->key, source->label,
                        entry->type_name);
    }
    wki_fletcher32 sum = wki_safetensors_checksum_begin(entry->key, entry->type->safetensors_name, stored->shape);
    bool fits = true;
    for (wki_walk walk = wki_walk_begin(stored->shape, stored->piece); wki_walk_next(&walk);) {
        size_t count = (size_t)wki_shape_count(walk.block.shape);
        unsigned char *bytes = read_bytes(checkpoint, entry, walk.block);
        if (!bytes) {
            return wk_error();
        }
        wki_fletcher32_add(&sum, bytes, count * entry->type->size);
        fits = fits && (entry->type->kind != WKI_NUMBER_UNSIGNED || wki_widen(entry->type, bytes, count));
    }
    if (!compare_checksum(checkpoint, entry, wki_fletcher32_end(sum)) && !fits) {
        wki_input_beyond_int64(&checkpoint->input, entry->key);
    }
    return wk_error();
}

static char *read_text(wki_source *source, const wki_stored *stored) {
    const wki_file_entry *entry = (const wki_file_entry *)stored;
    if (verify(source, stored) || wki_input_claim(&((wk_checkpoint *)source)->input, strlen(entry->text), entry->key)) {
        return NULL;
    }
    return wki_strdup(entry->text);
}

/* What parsing `text` can take, which for "[{},{},...]" is a hundred times its size. */
static uint64_t parse_cost(const char *text, size_t size) {
    uint64_t cost = (uint64_t)TEXT_COPIES * size;
    bool in_string = false;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"') {
            in_string = !in_string;
        } else if (in_string) {
            i += text[i] == '\\';
        } else if (text[i] == '{' || text[i] == '[') {
            cost += OBJECT_BYTES;
        } else if (text[i] == ',' || text[i] == ':') {
            cost += VALUE_BYTES;
        }
    }
    return cost;
}

static wk_status parse_header(parser *self) {
    wki_input *input = &self->checkpoint->input;
    uint64_t size = 0;
    if (wki_input_read(input, 0, &size, sizeof size)) {
        return wk_error();
    }
    if (size > input->size - sizeof size || size > WKI_MOST_HEADER_BYTES) {
        return wki_fail(WK_ERROR_FORMAT,
                        "'%s' is cut off or damaged: it has %" PRIu64 " bytes, and claims a header of %" PRIu64,
                        input->path, input->size, size);
    }
    self->data_start = sizeof size + size;
    char *text = wki_input_claim(input, size, NULL) ? NULL : wki_alloc(size);
    if (text && !wki_input_read(input, sizeof size, text, size) &&
        !wki_input_claim(input, parse_cost(text, size), NULL)) {
        json_error_t error;
        self->header = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
        if (!self->header) {
            wki_input_damaged(input, "its header is not valid JSON (%s)", error.text);
        }
    }
    wki_free(text);
    return wk_error();
}

/* Whether all of `text` is between one and `most` lower-case digits of that base. */
static bool parse_digits(const char *text, int base, size_t most, uint64_t *value) {
    size_t count = text ? strspn(text, base == 16 ? "0123456789abcdef" : "0123456789") : 0;
    if (count == 0 || count > most || text[count]) {
        return false;
    }
    *value = strtoull(text, NULL, base);
    return true;
}

static wk_status read_metadata(parser *self) {
    enum { MOST_DECIMAL_DIGITS = 18 };
    wk_checkpoint *checkpoint = self->checkpoint;
    self->metadata = json_object_get(self->header, WKI_METADATA);
    bool is_sound = !self->metadata || json_is_null(self->metadata) || json_is_object(self->metadata);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(self->metadata, key, value) {
        is_sound = is_sound && json_is_string(value);
        self->checksum_count += wki_starts_with(key, WKI_CHECKSUM_KEY);
    }
    if (!is_sound) {
        return wki_input_damaged(&checkpoint->input, "its metadata is not a map from strings to strings");
    }
    uint64_t number = 0;
    if (parse_digits(json_string_value(json_object_get(self->metadata, WKI_SCORE_KEY)), 16, 16, &number)) {
        memcpy(&checkpoint->score, &number, sizeof number);
    }
    const char *version = json_string_value(json_object_get(self->metadata, WKI_VERSION_KEY));
    if (!version) {
        return WK_OK;
    }
    return wki_checkpoint_set_version(checkpoint,
                                      parse_digits(version, 10, MOST_DECIMAL_DIGITS, &number) ? (int64_t)number : 0);
}

/* Returns the new entry; NULL if the prefix leaves it out, or on failure. In a file with checksums each entry has one:
 * a changed name must not pass for an entry that has none. */
static wki_file_entry *add_entry(parser *self, const char *name) {
    uint64_t checksum = 0;
    self->entry_count++;
    if (self->checksum_count > 0) {
        char *key = wki_concat(WKI_CHECKSUM_KEY, name);
        if (key && !parse_digits(json_string_value(json_object_get(self->metadata, key)), 16, 8, &checksum)) {
            wki_input_damaged(&self->checkpoint->input, "'%s' has lost its checksum", name);
        }
        wki_free(key);
    }
    if (wk_error() || !wki_starts_with(name, self->options->prefix)) {
        return NULL;
    }
    wki_file_entry *entry = wki_checkpoint_add(self->checkpoint, name, self->options);
    if (entry) {
        entry->has_checksum = self->checksum_count > 0;
        entry->checksum = (uint32_t)checksum;
    }
    return entry;
}

/* False unless `array` holds only integers that are not negative. The first WK_MAX_RANK of them go into `ints`. */
static bool read_sizes(const json_t *array, wk_ints *ints) {
    *ints = WK_NO_DIMS;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *size = json_array_get(array, i);
        if (!json_is_integer(size) || json_integer_value(size) < 0) {
            return false;
        }
        if (i < WK_MAX_RANK) {
            ints->v[ints->n++] = json_integer_value(size);
        }
    }
    return json_is_array(array);
}

static wk_status add_tensor(parser *self, const char *name, const json_t *description) {
    const wki_input *input = &self->checkpoint->input;
    const char *type_name = json_string_value(json_object_get(description, "dtype"));
    const json_t *sizes = json_object_get(description, "shape");
    wk_ints shape;
    wk_ints offsets;
    if (!type_name || !read_sizes(sizes, &shape) || wki_shape_count(shape) < 0 ||
        !read_sizes(json_object_get(description, "data_offsets"), &offsets) || offsets.n != 2 ||
        offsets.v[0] > offsets.v[1]) {
        return wki_input_damaged(input, "'%s' lacks a valid dtype, shape or data_offsets", name);
    }
    bool is_too_deep = json_array_size(sizes) > WK_MAX_RANK;
    const wki_number_type *type = is_too_deep ? NULL : wki_number_type_in_safetensors(type_name);
    int64_t bytes = offsets.v[1] - offsets.v[0];
    if (type && bytes != wki_shape_count(shape) * (int64_t)type->size) {
        return wki_input_damaged(input, "'%s' is %s %s, but has %" PRId64 " bytes", name, type->name,
                                 wki_ints_text(shape).text, bytes);
    }
    self->extents[self->extent_count++] = (extent){(uint64_t)offsets.v[0], (uint64_t)offsets.v[1]};
    wki_file_entry *entry = add_entry(self, name);
    if (entry) {
        entry->type = type;
        entry->text = type || is_too_deep ? NULL : wki_strdup(type_name);
        entry->type_name = type ? type->name : is_too_deep ? "rank above 8" : entry->text;
        entry->offset = self->data_start + (uint64_t)offsets.v[0];
        entry->stored.dtype = type ? type->dtype : WK_U8;
        entry->stored.shape = is_too_deep ? WK_NO_DIMS : shape;
        entry->stored.piece = wki_piece_shape(entry->stored.shape, wk_dtype_size(entry->stored.dtype));
    }
    return wk_error();
}

static wk_status add_text(parser *self, const char *name, const char *text) {
    if (json_object_get(self->header, name)) {
        return wki_input_damaged(&self->checkpoint->input, "'%s' is both a tensor and a text", name);
    }
    wki_file_entry *entry = add_entry(self, name);
    if (entry) {
        entry->stored.is_text = true;
        entry->type_name = "text";
        entry->text = wki_strdup(text);
    }
    return wk_error();
}

static int compare_extents(const void *left, const void *right) {
    const extent *a = left;
    const extent *b = right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin) : (a->end > b->end) - (a->end < b->end);
}

/* The tensors must tile the rest of the file, so that none is read twice and nothing hides between them. */
static wk_status check_extents(parser *self) {
    const wki_input *input = &self->checkpoint->input;
    qsort(self->extents, self->extent_count, sizeof *self->extents, compare_extents);
    uint64_t end = 0;
    for (size_t i = 0; i < self->extent_count; i++) {
        if (self->extents[i].begin != end) {
            return wki_input_damaged(input, "its tensors overlap or leave a gap at offset %" PRIu64, end);
        }
        end = self->extents[i].end;
    }
    if (self->data_start + end != input->size) {
        return wki_fail(WK_ERROR_FORMAT, "'%s' is %s: it has %" PRIu64 " bytes, but its header describes %" PRIu64,
                        input->path, self->data_start + end > input->size ? "cut off" : "damaged", input->size,
                        self->data_start + end);
    }
    return WK_OK;
}

static wk_status add_entries(parser *self) {
    self->extents = wki_alloc_array(json_object_size(self->header), sizeof *self->extents);
    if (!self->extents) {
        return wk_error();
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(self->header, key, value) {
        if (strcmp(key, WKI_METADATA) != 0 && add_tensor(self, key, value)) {
            return wk_error();
        }
    }
    json_object_foreach(self->metadata, key, value) {
        if (wki_starts_with(key, WKI_TEXT_KEY) &&
            add_text(self, key + strlen(WKI_TEXT_KEY), json_string_value(value))) {
            return wk_error();
        }
    }
    if (self->checksum_count > self->entry_count) {
        return wki_input_damaged(&self->checkpoint->input, "it has a checksum for an entry that is gone");
    }
    return check_extents(self);
}

wk_status wki_safetensors_read_entries(wk_checkpoint *checkpoint, const wk_load_options *options) {
    checkpoint->reader = wki_alloc_zeroed(1, sizeof(wki_input_buffer));
    checkpoint->close_reader = close_reader;
    checkpoint->source.verify = verify;
    checkpoint->source.read = read_block;
    checkpoint->source.read_text = read_text;
    parser self = {.checkpoint = checkpoint, .options = options};
    if (checkpoint->reader && !parse_header(&self) && !read_metadata(&self)) {
        add_entries(&self);
    }
    wki_free(self.extents);
    json_decref(self.header);
    return wk_error();
}
