/* A file of records by step, which only grows, except that a resumed run cuts it back to its checkpoint's step. */
#ifndef WICK_TRAIN_LOOP_LOG_FILE_H
#define WICK_TRAIN_LOOP_LOG_FILE_H

#include <sys/types.h>
#include <wick/metrics.h>

typedef struct {
    int descriptor;
    bool is_regular; /* a terminal or a pipe can be neither cut nor synchronised */
    char *path;
    int64_t step; /* no record may have a lower one */
    char *record; /* room for the format's use */
    size_t capacity;
} wki_log_file;

typedef struct {
    /* The number of bytes in the whole records up to self->step, of the `size` that `file` has. */
    off_t (*length_to_keep)(wki_log_file *self, FILE *file, off_t size);
    /* Each puts a record into self->record and returns its length, or raises an error. An empty file starts with
     * `opening`, unless that is NULL. */
    size_t (*opening)(wki_log_file *self);
    size_t (*encode)(wki_log_file *self, int64_t step, wk_metrics values);
} wki_log_format;

/* As wk_metrics_file_open and its kin, inside their frames. */
wki_log_file *wki_log_open(const wki_log_format *format, const char *path, int64_t step);
void wki_log_close(wki_log_file *self);
wk_status wki_log_write(const wki_log_format *format, wki_log_file *self, int64_t step, wk_metrics values);
wk_status wki_log_sync(const wki_log_file *self);

#endif
