/* A file that is being read, and the limit on what its contents can make us allocate. */
#ifndef WICK_TRAIN_CHECKPOINT_INPUT_H
#define WICK_TRAIN_CHECKPOINT_INPUT_H

#include <wick/error.h>

typedef struct {
    char *path; /* NULL unless open */
    int descriptor;
    uint64_t size;
    size_t memory_limit, memory_claimed;
} wki_input;

/* Opens a regular file. The limit is wk_load_options' memory_limit. Closing is right after a failure too. */
wk_status wki_input_open(wki_input *input, const char *path, size_t memory_limit);
void wki_input_close(wki_input *input);

wk_status wki_input_read(const wki_input *input, uint64_t offset, void *out, size_t size);

/* Counts `bytes` against the limit, or fails naming the entry that asks; NULL stands for the list of entries. */
wk_status wki_input_claim(wki_input *input, uint64_t bytes, const char *name);

/* WK_ERROR_FORMAT, with "'path' is damaged: " in front. */
wk_status wki_input_damaged(const wki_input *input, const char *format, ...) WK_PRINTF(2, 3);
/* For wki_widen's failure. */
wk_status wki_input_beyond_int64(const wki_input *input, const char *name);

/* Memory that only grows, within the limit, and loses its contents when it does. */
typedef struct {
    unsigned char *data;
    size_t capacity;
} wki_input_buffer;
wk_status wki_input_reserve(wki_input *input, wki_input_buffer *buffer, uint64_t bytes, const char *name);

/* pread and pwrite to the end. They return 0 or an errno, which is ENODATA at the end of the file, and raise nothing.
 */
int wki_read_at(int descriptor, uint64_t offset, void *out, size_t size);
int wki_write_at(int descriptor, uint64_t offset, const void *data, size_t size);

/* "cannot `action` 'path': " and the system's words for `error`. */
wk_status wki_fail_system(int error, const char *action, const char *path);

#endif
