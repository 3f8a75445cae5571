/* What the two file formats provide, and what they build on. */
#ifndef WICK_TRAIN_CHECKPOINT_FORMATS_H
#define WICK_TRAIN_CHECKPOINT_FORMATS_H

#include <wick/checkpoint.h>

#include "core/state/list.h"
#include "core/state/source.h"
#include "train/checkpoint/input.h"
#include "train/checkpoint/number_types.h"

enum { WKI_FORMAT_VERSION = 1 };

typedef struct {
    wki_stored stored;
    char *key; /* the name in the file */
    const char *type_name;
    const wki_number_type *type; /* NULL for a text, and for a type that cannot be read */
    bool has_checksum;
    /* Only safetensors has these. */
    uint32_t checksum;
    uint64_t offset;
    char *text; /* a text, or the name of an unknown type */
} wki_file_entry;

struct wk_checkpoint {
    wki_source source; /* its entries are wki_file_entry; read_text claims the text's length */
    size_t entry_capacity;
    wki_input input;
    wk_checkpoint_format format;
    int64_t version;
    double score; /* NaN if it has none */
    void *reader; /* the format's own */
    void (*close_reader)(void *reader);
};

/* Appends a zeroed entry with that key and its new name; NULL with an error raised. */
wki_file_entry *wki_checkpoint_add(wk_checkpoint *checkpoint, const char *key, const wk_load_options *options);
/* Takes the file's format_version, or refuses it. */
wk_status wki_checkpoint_set_version(wk_checkpoint *checkpoint, int64_t version);

/* Each adds the entries behind the options' prefix, and sets the callbacks, the version and the score. */
wk_status wki_hdf5_read_entries(wk_checkpoint *checkpoint, const wk_load_options *options);
wk_status wki_safetensors_read_entries(wk_checkpoint *checkpoint, const wk_load_options *options);

typedef struct {
    const wk_state *state;
    const char *path; /* for messages */
    double score;     /* NaN for none */
} wki_save_job;

/* Each format first refuses a state that it cannot hold, and then fills an empty file. */
wk_status wki_hdf5_check_state(const wki_save_job *job);
wk_status wki_hdf5_write(const wki_save_job *job, int descriptor);
wk_status wki_safetensors_check_state(const wki_save_job *job);
wk_status wki_safetensors_write(const wki_save_job *job, int descriptor);

#endif
