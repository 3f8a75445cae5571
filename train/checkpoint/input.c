/* Reading a file at offsets, under a memory limit. */
#include "train/checkpoint/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"

/* The default limit. Four times the size is what 16-bit integers take as int64. */
enum { LIMIT_BASE = 256 << 20, LIMIT_PER_FILE_BYTE = 4 };

wk_status wki_fail_system(int error, const char *action, const char *path) {
    return wki_fail(error == ENOENT ? WK_ERROR_NOT_FOUND : WK_ERROR_IO, "cannot %s '%s': %s", action, path,
                    strerror(error));
}

int wki_read_at(int descriptor, uint64_t offset, void *out, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(descriptor, (char *)out + done, size - done, (off_t)(offset + done));
        if (count == 0 || (count < 0 && errno != EINTR)) {
            return count == 0 ? ENODATA : errno;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

int wki_write_at(int descriptor, uint64_t offset, const void *data, size_t size) {
    /* Past this limit the kernel sends SIGXFSZ, which would end the host program. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) {
        return EFBIG;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(descriptor, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0 || (count < 0 && errno != EINTR)) {
            return count == 0 ? ENOSPC : errno;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

wk_status wki_input_open(wki_input *input, const char *path, size_t memory_limit) {
    *input = (wki_input){.path = wki_strdup(path), .descriptor = -1};
    if (!input->path) {
        return wk_error();
    }
    /* O_NONBLOCK: opening a pipe must not wait for a writer. */
    input->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (input->descriptor < 0 || fstat(input->descriptor, &status) != 0) {
        return wki_fail_system(errno, "open", path);
    }
    if (!S_ISREG(status.st_mode)) {
        return wki_fail(WK_ERROR_IO, "'%s' is %s", path, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    }
    input->size = (uint64_t)status.st_size;
    input->memory_limit = memory_limit ? memory_limit : LIMIT_BASE + LIMIT_PER_FILE_BYTE * input->size;
    return WK_OK;
}

void wki_input_close(wki_input *input) {
    if (input->path && input->descriptor >= 0) {
        close(input->descriptor);
    }
    wki_free(input->path);
    input->path = NULL;
}

wk_status wki_input_read(const wki_input *input, uint64_t offset, void *out, size_t size) {
    int error = wki_read_at(input->descriptor, offset, out, size);
    if (error == ENODATA) {
        return wki_fail(WK_ERROR_FORMAT, "'%s' is cut off before byte %" PRIu64, input->path, offset + size);
    }
    return error ? wki_fail_system(error, "read", input->path) : WK_OK;
}

wk_status wki_input_claim(wki_input *input, uint64_t bytes, const char *name) {
    if (bytes > input->memory_limit - input->memory_claimed) {
        const char *quote = name ? "'" : "";
        return wki_fail(WK_ERROR_MEMORY,
                        "%s%s%s in '%s' needs %" PRIu64 " more bytes, which passes the memory limit of %zu. Raise the "
                        "limit if you trust the file.",
                        quote, name ? name : "the list of entries", quote, input->path, bytes, input->memory_limit);
    }
    input->memory_claimed += bytes;
    return WK_OK;
}

wk_status wki_input_reserve(wki_input *input, wki_input_buffer *buffer, uint64_t bytes, const char *name) {
    if (buffer->data && bytes <= buffer->capacity) {
        return WK_OK;
    }
    input->memory_claimed -= buffer->capacity;
    wki_free(buffer->data);
    *buffer = (wki_input_buffer){0};
    if (!wki_input_claim(input, bytes, name)) {
        *buffer = (wki_input_buffer){wki_alloc(bytes), bytes};
    }
    return wk_error();
}

wk_status wki_input_damaged(const wki_input *input, const char *format, ...) {
    char detail[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    return wki_fail(WK_ERROR_FORMAT, "'%s' is damaged: %s", input->path, detail);
}

wk_status wki_input_beyond_int64(const wki_input *input, const char *name) {
    return wki_fail(WK_ERROR_DTYPE, "'%s' in '%s' holds a uint64 that is too large for int64", name, input->path);
}
