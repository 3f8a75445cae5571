/* A JSON Lines file of metrics, which a resumed run cuts back to its checkpoint's step. */
#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wick/metrics.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"

#if WICK_WITH_JANSSON
#include <jansson.h>
#endif

struct wk_metrics {
    int descriptor;
    bool is_regular; /* a terminal or a pipe can be neither cut nor synchronised */
    char *path;
    int64_t step; /* no line may have a lower one */
    char *line;
    size_t capacity;
};

static wk_status fail_with_errno(const wk_metrics *self, const char *action) {
    return wki_fail(WK_ERROR_IO, "cannot %s '%s': %s", action, self->path, strerror(errno));
}

#if WICK_WITH_JANSSON

/* The step of the line that `self` holds, or -1 if it is no line of metrics. */
static int64_t parse_step(const wk_metrics *self, size_t length) {
    json_t *object = json_loadb(self->line, length, 0, NULL);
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
static size_t format_line(wk_metrics *self, int64_t step, const wk_metric *values, size_t count) {
    json_t *object = json_object();
    if (json_object_set_new(object, "step", json_integer(step)) != 0) {
        wki_fail(WK_ERROR_MEMORY, "out of memory");
    }
    for (size_t i = 0; i < count && !wk_error(); i++) {
        if (!values[i].name || json_object_get(object, values[i].name) ||
            json_object_set_new(object, values[i].name, json_number(values[i].value)) != 0) {
            wki_fail(WK_ERROR_ARGUMENT, "value %zu needs a name in UTF-8 that no other value has, nor \"step\"", i);
        }
    }
    /* With DBL_DIG digits, a rate of 0.003 reads as it was typed. */
    const size_t flags = JSON_COMPACT | JSON_REAL_PRECISION(DBL_DIG);
    size_t length = json_dumpb(object, self->line, self->capacity, flags);
    if (length >= self->capacity && !wki_reserve(&self->line, &self->capacity, length + 1, 1)) {
        length = json_dumpb(object, self->line, self->capacity, flags);
    }
    json_decref(object);
    if (length == 0) {
        wki_fail(WK_ERROR_MEMORY, "out of memory");
    }
    if (wk_error()) {
        return 0;
    }
    self->line[length] = '\n';
    return length + 1;
}

#else /* wk_metrics_open refuses, so nothing reaches these. */

static int64_t parse_step(const wk_metrics *self, size_t length) {
    (void)self;
    (void)length;
    return -1;
}

static size_t format_line(wk_metrics *self, int64_t step, const wk_metric *values, size_t count) {
    (void)self;
    (void)step;
    (void)values;
    (void)count;
    return 0;
}

#endif

/* Reads a line, with its newline if it has one, into `self`, and returns its length. */
static size_t read_line(wk_metrics *self, FILE *file) {
    size_t length = 0;
    for (int c = 0; c != '\n' && (c = getc_unlocked(file)) != EOF;) {
        if (length == self->capacity && wki_reserve(&self->line, &self->capacity, length + 1, 1)) {
            return 0;
        }
        self->line[length++] = (char)c;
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

/* The number of bytes in the whole lines up to self->step. */
static off_t length_to_keep(wk_metrics *self) {
    FILE *file = fopen(self->path, "re");
    if (!file) {
        fail_with_errno(self, "read");
        return 0;
    }
    off_t kept = 0;
    for (size_t number = 1, length = 0; (length = read_line(self, file)) > 0; number++, kept += (off_t)length) {
        if (was_cut_off(self->line, length, number == 1)) {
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
    if (ferror(file)) {
        fail_with_errno(self, "read");
    }
    fclose(file);
    return kept;
}

static wk_status open_file(wk_metrics *self) {
    struct stat status;
    self->descriptor = open(self->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (self->descriptor < 0 || fstat(self->descriptor, &status) != 0) {
        return fail_with_errno(self, "open");
    }
    self->is_regular = S_ISREG(status.st_mode);
    if (self->is_regular) {
        off_t kept = self->step > 0 ? length_to_keep(self) : 0;
        if (!wk_error() && ftruncate(self->descriptor, kept) != 0) {
            return fail_with_errno(self, "shorten");
        }
    }
    return wk_error();
}

wk_metrics *wk_metrics_open(const char *path, int64_t step) {
    bool entered = wki_enter("metrics_open", WKI_CALLER);
    if (!WICK_WITH_JANSSON) {
        wki_fail(WK_ERROR_UNSUPPORTED, "Wick was built with WICK_WITH_JANSSON off");
    } else if (!path || step < 0) {
        wki_fail(WK_ERROR_ARGUMENT, "it needs a path, and a step that is not negative");
    }
    wk_metrics *self = wk_error() ? NULL : wki_alloc(sizeof *self);
    if (self) {
        *self = (wk_metrics){.descriptor = -1, .path = wki_strdup(path), .step = step};
        if (!self->path || open_file(self)) {
            wk_metrics_close(self);
            self = NULL;
        }
    }
    wki_leave(entered);
    return self;
}

void wk_metrics_close(wk_metrics *metrics) {
    if (!metrics) {
        return;
    }
    if (metrics->descriptor >= 0 && close(metrics->descriptor) != 0) {
        fail_with_errno(metrics, "write");
    }
    wki_free(metrics->path);
    wki_free(metrics->line);
    wki_free(metrics);
}

static void write_line(wk_metrics *self, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t written = write(self->descriptor, self->line + done, length - done);
        if (written >= 0) {
            done += (size_t)written;
        } else if (errno != EINTR) {
            fail_with_errno(self, "write");
            /* A later line must not run on from half of this one. */
            if (self->is_regular && ftruncate(self->descriptor, lseek(self->descriptor, 0, SEEK_END) - (off_t)done)) {
                fail_with_errno(self, "shorten");
            }
            return;
        }
    }
}

wk_status wk_metrics_write(wk_metrics *metrics, int64_t step, const wk_metric *values, size_t count) {
    bool entered = wki_enter("metrics_write", WKI_CALLER);
    if (!metrics || (count > 0 && !values)) {
        wki_fail(WK_ERROR_ARGUMENT, "the %s NULL", metrics ? "values are" : "metrics file is");
    } else if (step < metrics->step) {
        wki_fail(WK_ERROR_ARGUMENT, "step %" PRId64 " cannot follow step %" PRId64, step, metrics->step);
    } else if (!wk_error()) {
        write_line(metrics, format_line(metrics, step, values, count));
        metrics->step = wk_error() ? metrics->step : step;
    }
    wki_leave(entered);
    return wk_error();
}

wk_status wk_metrics_sync(wk_metrics *metrics) {
    bool entered = wki_enter("metrics_sync", WKI_CALLER);
    if (!metrics) {
        wki_fail(WK_ERROR_ARGUMENT, "the metrics file is NULL");
    } else if (!wk_error() && metrics->is_regular && fdatasync(metrics->descriptor) != 0) {
        fail_with_errno(metrics, "write");
    }
    wki_leave(entered);
    return wk_error();
}
