/* A JSON Lines file of metrics, which a resumed run cuts back to its checkpoint's step. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/loop/log_file.h"

#if WICK_WITH_JANSSON
#include <jansson.h>
#endif

#if WICK_WITH_JANSSON

/* The step of the line that `self` holds, or -1 if it is no line of metrics. */
static int64_t parse_step(const wki_log_file *self, size_t length) {
    json_t *object = json_loadb(self->record, length, 0, NULL);
    json_t *step = json_object_get(object, "step");
    int64_t result = json_is_integer(step) ? json_integer_value(step) : -1;
    json_decref(object);
    return result;
}

static json_t *json_number(double value) {
    if (!isfinite(value)) {
        return json_null();
    }
    return fabs(value) < 0x1p53 && value == trunc(value) ? json_integer((json_int_t)value) : json_real(value);
}

/* Puts the line, with its newline, into `self`, and returns its length; 0 on failure. */
static size_t format_line(wki_log_file *self, int64_t step, wk_metrics values) {
    json_t *object = json_object();
    if (json_object_set_new(object, "step", json_integer(step)) != 0) {
        wki_fail(WK_ERROR_MEMORY, "out of memory");
    }
    for (size_t i = 0; i < values.n && !wk_error(); i++) {
        if (strcmp(values.v[i].name, "step") == 0) {
            wki_fail(WK_ERROR_ARGUMENT, "value %zu cannot have the name 'step'", i);
        } else if (json_object_set_new(object, values.v[i].name, json_number(values.v[i].value)) != 0) {
            wki_fail(WK_ERROR_MEMORY, "out of memory");
        }
    }
    /* With DBL_DIG digits, a rate of 0.003 reads as it was typed. */
    const size_t flags = JSON_COMPACT | JSON_REAL_PRECISION(DBL_DIG);
    size_t length = json_dumpb(object, self->record, self->capacity, flags);
    if (length >= self->capacity && !wki_reserve(&self->record, &self->capacity, length + 1, 1)) {
        length = json_dumpb(object, self->record, self->capacity, flags);
    }
    json_decref(object);
    if (length == 0) {
        wki_fail(WK_ERROR_MEMORY, "out of memory");
    }
    if (wk_error()) {
        return 0;
    }
    self->record[length] = '\n';
    return length + 1;
}

#else /* wk_metrics_file_open refuses, so nothing reaches these. */

static int64_t parse_step(const wki_log_file *self, size_t length) {
    (void)self;
    (void)length;
    return -1;
}

static size_t format_line(wki_log_file *self, int64_t step, wk_metrics values) {
    (void)self;
    (void)step;
    (void)values;
    return 0;
}

#endif

/* Reads a line, with its newline if it has one, into `self`, and returns its length. */
static size_t read_line(wki_log_file *self, FILE *file) {
    size_t length = 0;
    for (int c = 0; c != '\n' && (c = getc_unlocked(file)) != EOF;) {
        if (length == self->capacity && wki_reserve(&self->record, &self->capacity, length + 1, 1)) {
            return 0;
        }
        self->record[length++] = (char)c;
    }
    return length;
}

/* A kill leaves the start of a line. A power cut can also leave zeros where blocks never reached the disk, but a file
 * that begins with one is more likely of another kind. */
static bool was_cut_off(const char *line, size_t length, bool is_first) {
    static const char start[] = "{\"step\":";
    size_t intact = strnlen(line, length);
    bool is_whole = intact == length && line[length - 1] == '\n';
    return !is_whole && !(is_first && intact == 0) &&
           memcmp(line, start, intact < strlen(start) ? intact : strlen(start)) == 0;
}

static off_t length_to_keep(wki_log_file *self, FILE *file, off_t size) {
    (void)size;
    off_t kept = 0;
    for (size_t number = 1, length = 0; (length = read_line(self, file)) > 0; number++, kept += (off_t)length) {
        if (was_cut_off(self->record, length, number == 1)) {
            break;
        }
        int64_t step = parse_step(self, length);
        if (step < 0) {
            wki_fail(WK_ERROR_FORMAT, "line %zu of '%s' is not a JSON object with a step. Name another file.", number,
                     self->path);
        }
        if (step < 0 || step > self->step) {
            break;
        }
    }
    return kept;
}

static const wki_log_format json_lines = {length_to_keep, NULL, format_line};

wk_metrics_file *wk_metrics_file_open(const char *path, int64_t step) {
    bool entered = wki_enter("metrics_file_open", WKI_CALLER);
    if (!WICK_WITH_JANSSON) {
        wki_fail(WK_ERROR_UNSUPPORTED, "Wick was built with WICK_WITH_JANSSON off");
    }
    wki_log_file *file = wki_log_open(&json_lines, path, step);
    wki_leave(entered);
    return (wk_metrics_file *)file;
}

void wk_metrics_file_close(wk_metrics_file *file) {
    wki_log_close((wki_log_file *)file);
}

wk_status wk_metrics_file_write(wk_metrics_file *file, int64_t step, wk_metrics values) {
    bool entered = wki_enter("metrics_file_write", WKI_CALLER);
    wki_log_write(&json_lines, (wki_log_file *)file, step, values);
    wki_leave(entered);
    return wk_error();
}

wk_status wk_metrics_file_sync(wk_metrics_file *file) {
    bool entered = wki_enter("metrics_file_sync", WKI_CALLER);
    wki_log_sync((wki_log_file *)file);
    wki_leave(entered);
    return wk_error();
}
