/* A data file's bytes, wherever they lie: on disk, in a mapping, or in memory after a pipe or gzip. */
#ifndef WICK_TRAIN_DATA_FILE_H
#define WICK_TRAIN_DATA_FILE_H

#include <sys/stat.h>
#include <wick/error.h>

/* All zero is closed. */
typedef struct {
    char *path;
    size_t size;
    unsigned char *memory; /* all the bytes, or NULL */
    bool is_open;          /* whether `descriptor` is; `memory` is then a mapping */
    int descriptor;
    struct stat as_opened;
} wki_data_file;

/* Gzip is known by its first bytes or, for a `headerless` format that may start with any, by the name. Close the source
 * after a failure too. */
wk_status wki_data_file_open(wki_data_file *source, const char *path, bool headerless);
void wki_data_file_close(wki_data_file *source);

/* Any threads may read at once. A range beyond the end is reported as a file that is cut off. */
wk_status wki_data_file_read(const wki_data_file *source, size_t offset, size_t size, void *out);
bool wki_data_file_starts_with(const wki_data_file *source, const char *magic, size_t size);

/* Each makes `memory` valid. A mapping takes no memory of its own, but faults if the file shrinks during an access. */
wk_status wki_data_file_load(wki_data_file *source);
wk_status wki_data_file_map(wki_data_file *source);

/* Fails if the file was written since fstat gave `then`. */
wk_status wki_check_unchanged(int descriptor, const struct stat *then, const char *path);

#endif
