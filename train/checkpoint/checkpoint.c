/* Opening a file of either format, looking into it, and loading from it. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <wick/scope.h>
#include <wick/tensor.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "train/checkpoint/formats.h"

enum {
    ENTRY_BYTES = 1024,     /* an entry with all that a load or a new state keeps for it, but for its name */
    NAME_COPIES = 4,        /* the key, the new name, a state's copy, and a message */
    FIRST_USER_BLOCK = 512, /* HDF5's signature lies at 0, here, or at a doubling of this */
};

static wki_file_entry *file_entry(const wk_checkpoint *checkpoint, size_t index) {
    return (wki_file_entry *)checkpoint->source.entries[index];
}

wki_file_entry *wki_checkpoint_add(wk_checkpoint *checkpoint, const char *key, const wk_load_options *options) {
    wki_source *source = &checkpoint->source;
    if (wki_input_claim(&checkpoint->input, ENTRY_BYTES + NAME_COPIES * strlen(key), NULL) ||
        wki_reserve(&source->entries, &checkpoint->entry_capacity, source->count + 1, sizeof *source->entries)) {
        return NULL;
    }
    wki_file_entry *entry = wki_alloc_zeroed(1, sizeof *entry);
    if (entry) {
        source->entries[source->count++] = &entry->stored;
        entry->key = wki_strdup(key);
        entry->stored.name = wki_renamed(options, key);
    }
    return wk_error() ? NULL : entry;
}

wk_status wki_checkpoint_set_version(wk_checkpoint *checkpoint, int64_t version) {
    if (version < 1) {
        return wki_input_damaged(&checkpoint->input, "its format_version is not a positive integer");
    }
    if (version > WKI_FORMAT_VERSION) {
        return wki_fail(WK_ERROR_UNSUPPORTED,
                        "'%s' has format_version %" PRId64 ", but Wick %s reads only up to %d. Use a newer Wick.",
                        checkpoint->input.path, version, wk_library_version(), WKI_FORMAT_VERSION);
    }
    checkpoint->version = version;
    return WK_OK;
}

static bool has_bytes(const wki_input *input, uint64_t offset, const char *bytes) {
    char found[16];
    size_t size = strlen(bytes);
    return offset + size <= input->size && !wki_input_read(input, offset, found, size) &&
           memcmp(found, bytes, size) == 0;
}

static wk_checkpoint_format detect_format(const wki_input *input) {
    static const char hdf5_signature[] = "\211HDF\r\n\032\n";
    if (has_bytes(input, 0, hdf5_signature)) {
        return WK_FORMAT_HDF5;
    }
    if (has_bytes(input, sizeof(uint64_t), "{")) {
        return WK_FORMAT_SAFETENSORS;
    }
    for (uint64_t offset = FIRST_USER_BLOCK; offset < input->size; offset *= 2) {
        if (has_bytes(input, offset, hdf5_signature)) {
            return WK_FORMAT_HDF5;
        }
    }
    const char *hint = input->size == 0 ? ": it is empty" : "";
    if (has_bytes(input, 0, "PK\3\4")) {
        hint = ": it is a zip archive, as torch.save and numpy.savez write. Save the tensors with safetensors or h5py.";
    } else if (has_bytes(input, 0, "version http")) {
        hint = ": it is a Git LFS pointer. Fetch the file itself with git lfs pull.";
    }
    wki_fail(WK_ERROR_FORMAT, "'%s' is neither an HDF5 nor a safetensors file%s", input->path, hint);
    return WK_FORMAT_AUTO;
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(wki_stored *const *)a)->name, (*(wki_stored *const *)b)->name);
}

static wk_status read_entries(wk_checkpoint *checkpoint, const wk_load_options *options) {
    wki_source *source = &checkpoint->source;
    char *label = wki_alloc(strlen(checkpoint->input.path) + sizeof "''");
    if (!label) {
        return wk_error();
    }
    stpcpy(stpcpy(stpcpy(label, "'"), checkpoint->input.path), "'");
    source->label = label;
    checkpoint->score = NAN;
    checkpoint->format = detect_format(&checkpoint->input);
    if (checkpoint->format == WK_FORMAT_HDF5) {
        wki_hdf5_read_entries(checkpoint, options);
    } else if (checkpoint->format == WK_FORMAT_SAFETENSORS) {
        wki_safetensors_read_entries(checkpoint, options);
    }
    if (!wk_error() && source->count > 0) {
        qsort(source->entries, source->count, sizeof *source->entries, compare_names);
    }
    return wk_error();
}

/* Also gives the caller the options in full. */
static wk_checkpoint *open_file(const char *path, const wk_load_options *given, wk_load_options *options) {
    if (!path) {
        wki_fail(WK_ERROR_ARGUMENT, "the path is NULL");
        return NULL;
    }
    wk_checkpoint *checkpoint = wki_load_options_read(options, given) ? NULL : wki_alloc_zeroed(1, sizeof *checkpoint);
    if (checkpoint &&
        (wki_input_open(&checkpoint->input, path, options->memory_limit) || read_entries(checkpoint, options))) {
        wk_checkpoint_close(checkpoint);
        return NULL;
    }
    return checkpoint;
}

wk_checkpoint *wk_checkpoint_open(const char *path, const wk_load_options *options) {
    bool entered = wki_enter("checkpoint_open", WKI_CALLER);
    wk_load_options chosen;
    wk_checkpoint *checkpoint = open_file(path, options, &chosen);
    wki_leave(entered);
    return checkpoint;
}

void wk_checkpoint_close(wk_checkpoint *checkpoint) {
    if (!checkpoint) {
        return;
    }
    if (checkpoint->reader) {
        checkpoint->close_reader(checkpoint->reader);
    }
    for (size_t i = 0; i < checkpoint->source.count; i++) {
        wki_file_entry *entry = file_entry(checkpoint, i);
        wki_free(entry->stored.name);
        wki_free(entry->key);
        wki_free(entry->text);
        wki_free(entry);
    }
    wki_free(checkpoint->source.entries);
    wki_free((char *)checkpoint->source.label);
    wki_input_close(&checkpoint->input);
    wki_free(checkpoint);
}

static bool is_open(const char *call, const wk_checkpoint *checkpoint) {
    if (!checkpoint) {
        bool entered = wki_enter(call, NULL);
        wki_fail(WK_ERROR_ARGUMENT, "the checkpoint is NULL");
        wki_leave(entered);
    }
    return checkpoint != NULL;
}

/* An entry with nothing in it, and an error raised, if there is no such index. */
static const wki_file_entry *entry_at(const char *call, const wk_checkpoint *checkpoint, size_t index) {
    static const wki_file_entry none;
    if (!is_open(call, checkpoint)) {
        return &none;
    }
    if (index >= checkpoint->source.count) {
        bool entered = wki_enter(call, NULL);
        wki_fail(WK_ERROR_INDEX, "%s has %zu entries, so there is none at %zu", checkpoint->source.label,
                 checkpoint->source.count, index);
        wki_leave(entered);
        return &none;
    }
    return file_entry(checkpoint, index);
}

wk_checkpoint_format wk_checkpoint_format_of(const wk_checkpoint *checkpoint) {
    return is_open("checkpoint_format_of", checkpoint) ? checkpoint->format : WK_FORMAT_AUTO;
}

int64_t wk_checkpoint_version(const wk_checkpoint *checkpoint) {
    return is_open("checkpoint_version", checkpoint) ? checkpoint->version : 0;
}

size_t wk_checkpoint_len(const wk_checkpoint *checkpoint) {
    return is_open("checkpoint_len", checkpoint) ? checkpoint->source.count : 0;
}

const char *wk_checkpoint_name(const wk_checkpoint *checkpoint, size_t index) {
    return entry_at("checkpoint_name", checkpoint, index)->stored.name;
}

const char *wk_checkpoint_type(const wk_checkpoint *checkpoint, size_t index) {
    return entry_at("checkpoint_type", checkpoint, index)->type_name;
}

wk_ints wk_checkpoint_shape(const wk_checkpoint *checkpoint, size_t index) {
    return entry_at("checkpoint_shape", checkpoint, index)->stored.shape;
}

bool wk_checkpoint_is_text(const wk_checkpoint *checkpoint, size_t index) {
    return entry_at("checkpoint_is_text", checkpoint, index)->stored.is_text;
}

bool wk_checkpoint_has_checksum(const wk_checkpoint *checkpoint, size_t index) {
    return entry_at("checkpoint_has_checksum", checkpoint, index)->has_checksum;
}

/* The values stay counted against the memory limit. */
static wk_tensor *read_tensor(wk_checkpoint *checkpoint, const wki_file_entry *entry) {
    wki_source *source = &checkpoint->source;
    const wki_stored *stored = &entry->stored;
    uint64_t bytes = (uint64_t)wki_shape_count(stored->shape) * wk_dtype_size(stored->dtype);
    if (source->verify(source, stored) || wki_input_claim(&checkpoint->input, bytes, entry->key)) {
        return NULL;
    }
    wk_tensor *tensor = wk_empty(stored->shape, stored->dtype, WK_CPU);
    if (!tensor) {
        checkpoint->input.memory_claimed -= bytes;
    }
    return tensor && !wki_source_copy(source, stored, wki_region_of(tensor)) ? tensor : NULL;
}

static const char *read_text(wk_checkpoint *checkpoint, const wki_file_entry *entry) {
    return wki_scope_own(checkpoint->source.read_text(&checkpoint->source, &entry->stored), wki_free);
}

static const wki_file_entry *entry_of_kind(const char *call, wk_checkpoint *checkpoint, size_t index, bool text) {
    const wki_file_entry *entry = entry_at(call, checkpoint, index);
    if (!wk_error() && entry->stored.is_text != text) {
        wki_fail(WK_ERROR_DTYPE, "'%s' in %s is %sa text", entry->key, checkpoint->source.label, text ? "not " : "");
    }
    return wk_error() ? NULL : entry;
}

wk_tensor *wk_checkpoint_get_tensor(wk_checkpoint *checkpoint, size_t index) {
    bool entered = wki_enter("checkpoint_get_tensor", WKI_CALLER);
    const wki_file_entry *entry = entry_of_kind("checkpoint_get_tensor", checkpoint, index, false);
    wk_tensor *tensor = entry ? read_tensor(checkpoint, entry) : NULL;
    if (tensor) {
        /* It is the caller's now, who may well drop it before asking for the next. */
        checkpoint->input.memory_claimed -= (size_t)wk_numel(tensor) * wk_dtype_size(entry->stored.dtype);
    }
    wki_leave(entered);
    return tensor;
}

const char *wk_checkpoint_get_text(wk_checkpoint *checkpoint, size_t index) {
    bool entered = wki_enter("checkpoint_get_text", WKI_CALLER);
    const wki_file_entry *entry = entry_of_kind("checkpoint_get_text", checkpoint, index, true);
    const char *text = entry ? read_text(checkpoint, entry) : NULL;
    if (text) {
        checkpoint->input.memory_claimed -= strlen(text);
    }
    wki_leave(entered);
    return text;
}

wk_status wk_checkpoint_verify(wk_checkpoint *checkpoint) {
    bool entered = wki_enter("checkpoint_verify", WKI_CALLER);
    for (size_t i = 0; i < wk_checkpoint_len(checkpoint) && !wk_error(); i++) {
        checkpoint->source.verify(&checkpoint->source, checkpoint->source.entries[i]);
    }
    wki_leave(entered);
    return wk_error();
}

wk_status wk_checkpoint_load(wk_state *state, const char *path, const wk_load_options *options) {
    bool entered = wki_enter("checkpoint_load", WKI_CALLER);
    if (!state) {
        wki_fail(WK_ERROR_ARGUMENT, "the state is NULL");
    }
    wk_load_options chosen;
    wk_checkpoint *checkpoint = open_file(path, options, &chosen);
    if (checkpoint) {
        wki_state_load(state, &checkpoint->source, &chosen);
    }
    wk_checkpoint_close(checkpoint);
    wki_leave(entered);
    return wk_error();
}

wk_state *wk_checkpoint_read(const char *path, const wk_load_options *options) {
    bool entered = wki_enter("checkpoint_read", WKI_CALLER);
    wk_load_options chosen;
    wk_checkpoint *checkpoint = open_file(path, options, &chosen);
    wk_state *state = checkpoint ? wk_state_new() : NULL;
    for (size_t i = 0; state && i < checkpoint->source.count && !wk_error(); i++) {
        wk_scope scope = wk_scope_begin();
        const wki_file_entry *entry = file_entry(checkpoint, i);
        if (entry->stored.is_text) {
            wk_state_add_text(state, NULL, entry->stored.name, read_text(checkpoint, entry));
        } else {
            wk_state_add_tensor(state, NULL, entry->stored.name, read_tensor(checkpoint, entry));
        }
        wk_scope_end(scope, NULL);
    }
    wk_checkpoint_close(checkpoint);
    if (wk_error()) {
        wk_state_free(state);
        state = NULL;
    }
    wki_leave(entered);
    return state;
}
