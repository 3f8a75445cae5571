/* Opening, cutting back and appending to a file of records. */
#include "train/loop/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/checkpoint/input.h"
#include "train/loop/words.h"

static wk_status fail_with_errno(const wki_log_file *self, const char *action) {
    return wki_fail(WK_ERROR_IO, "cannot %s '%s': %s", action, self->path, strerror(errno));
}

static void append_to_stream(const wki_log_file *self, size_t length) {
    for (size_t done = 0; done < length && !wk_error();) {
        ssize_t written = write(self->descriptor, self->record + done, length - done);
        if (written >= 0) {
            done += (size_t)written;
        } else if (errno != EINTR) {
            fail_with_errno(self, "write");
        }
    }
}

static void append_to_file(const wki_log_file *self, size_t length) {
    off_t end = lseek(self->descriptor, 0, SEEK_END);
    int error = end < 0 ? errno : wki_write_at(self->descriptor, (uint64_t)end, self->record, length);
    if (error) {
        wki_fail_system(error, "write", self->path);
        /* A later record must not run on from half of this one. */
        if (ftruncate(self->descriptor, end) != 0) {
            fail_with_errno(self, "shorten");
        }
    }
}

static void append(const wki_log_file *self, size_t length) {
    if (!wk_error()) {
        (self->is_regular ? append_to_file : append_to_stream)(self, length);
    }
}

static off_t length_to_keep(const wki_log_format *format, wki_log_file *self, off_t size) {
    FILE *file = fopen(self->path, "re");
    if (!file) {
        fail_with_errno(self, "read");
        return 0;
    }
    off_t kept = format->length_to_keep(self, file, size);
    if (ferror(file)) {
        fail_with_errno(self, "read");
    }
    fclose(file);
    return kept;
}

static wk_status open_file(const wki_log_format *format, wki_log_file *self) {
    struct stat status;
    self->descriptor = open(self->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (self->descriptor < 0 || fstat(self->descriptor, &status) != 0) {
        return fail_with_errno(self, "open");
    }
    self->is_regular = S_ISREG(status.st_mode);
    off_t kept = self->is_regular && self->step > 0 ? length_to_keep(format, self, status.st_size) : 0;
    if (self->is_regular && !wk_error() && ftruncate(self->descriptor, kept) != 0) {
        return fail_with_errno(self, "shorten");
    }
    if (kept == 0 && format->opening && !wk_error()) {
        append(self, format->opening(self));
    }
    return wk_error();
}

wki_log_file *wki_log_open(const wki_log_format *format, const char *path, int64_t step) {
    if (!path || step < 0) {
        wki_fail(WK_ERROR_ARGUMENT, "it needs a path, and a step that is not negative");
    }
    wki_log_file *self = wk_error() ? NULL : wki_alloc(sizeof *self);
    if (self) {
        *self = (wki_log_file){.descriptor = -1, .path = wki_strdup(path), .step = step};
        if (!self->path || open_file(format, self)) {
            wki_log_close(self);
            return NULL;
        }
    }
    return self;
}

void wki_log_close(wki_log_file *self) {
    if (!self) {
        return;
    }
    if (self->descriptor >= 0 && close(self->descriptor) != 0) {
        fail_with_errno(self, "write");
    }
    wki_free(self->path);
    wki_free(self->record);
    wki_free(self);
}

wk_status wki_log_write(const wki_log_format *format, wki_log_file *self, int64_t step, wk_metrics values) {
    if (!self) {
        return wki_fail(WK_ERROR_ARGUMENT, "the file is NULL");
    }
    if (!wki_check_metrics(self->step, step, values)) {
        append(self, format->encode(self, step, values));
        self->step = wk_error() ? self->step : step;
    }
    return wk_error();
}

wk_status wki_log_sync(const wki_log_file *self) {
    if (!self) {
        return wki_fail(WK_ERROR_ARGUMENT, "the file is NULL");
    }
    return !wk_error() && self->is_regular && fdatasync(self->descriptor) != 0 ? fail_with_errno(self, "write")
                                                                               : wk_error();
}
