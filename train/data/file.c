/* Opening and reading data files. Reads go through pread, so that a file that shrinks is an error and not a SIGBUS. */
#include "train/data/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#if WICK_WITH_ZLIB
#include "train/checkpoint/zlib_stream.h"
#endif

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/checkpoint/input.h"

enum { PIECE_BYTES = 64 << 10 }; /* what a pipe holds */

/* Lets go of the bytes as they were, and owns `memory` instead. */
static void replace_bytes(wki_data_file *source, unsigned char *memory, size_t size) {
    if (!source->is_open) {
        wki_free(source->memory);
    } else {
        if (source->memory) {
            munmap(source->memory, source->size);
        }
        close(source->descriptor);
    }
    source->is_open = false;
    source->memory = memory;
    source->size = size;
}

void wki_data_file_close(wki_data_file *source) {
    replace_bytes(source, NULL, 0);
    wki_free(source->path);
    source->path = NULL;
}

wk_status wki_data_file_read(const wki_data_file *source, size_t offset, size_t size, void *out) {
    if (offset > source->size || size > source->size - offset) {
        return wki_fail(WK_ERROR_FORMAT, "'%s' is %s", source->path, source->size ? "cut off" : "empty");
    }
    if (source->memory) {
        memcpy(out, source->memory + offset, size);
        return WK_OK;
    }
    int error = wki_read_at(source->descriptor, offset, out, size);
    if (error == ENODATA) {
        return wki_fail(WK_ERROR_IO, "'%s' shrank while it was being read", source->path);
    }
    return error ? wki_fail_system(error, "read", source->path) : WK_OK;
}

bool wki_data_file_starts_with(const wki_data_file *source, const char *magic, size_t size) {
    char start[16];
    return size <= source->size && size <= sizeof start && wki_data_file_read(source, 0, size, start) == WK_OK &&
           memcmp(start, magic, size) == 0;
}

wk_status wki_data_file_load(wki_data_file *source) {
    if (!source->memory) {
        unsigned char *memory = wki_alloc(source->size);
        if (memory) {
            wki_data_file_read(source, 0, source->size, memory);
            replace_bytes(source, memory, source->size);
        }
    }
    return wk_error();
}

wk_status wki_data_file_map(wki_data_file *source) {
    if (!source->memory) {
        void *mapping = mmap(NULL, source->size, PROT_READ, MAP_SHARED, source->descriptor, 0);
        if (mapping == MAP_FAILED) {
            return wki_fail_system(errno, "map", source->path);
        }
        source->memory = mapping;
    }
    return WK_OK;
}

wk_status wki_check_unchanged(int descriptor, const struct stat *then, const char *path) {
    struct stat now;
    if (fstat(descriptor, &now) != 0) {
        return wki_fail_system(errno, "read", path);
    }
    if (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != then->st_mtim.tv_nsec) {
        return wki_fail(WK_ERROR_IO, "'%s' was changed while a dataset was reading it", path);
    }
    return WK_OK;
}

static void read_stream(wki_data_file *source) {
    unsigned char *memory = NULL;
    size_t size = 0;
    size_t capacity = 0;
    while (wki_reserve(&memory, &capacity, size + PIECE_BYTES, 1) == WK_OK) {
        ssize_t count = read(source->descriptor, memory + size, capacity - size);
        if (count < 0 && errno != EINTR) {
            wki_fail_system(errno, "read", source->path);
        }
        if (count == 0 || wk_error()) {
            break;
        }
        size += count > 0 ? (size_t)count : 0;
    }
    replace_bytes(source, memory, size);
}

#if WICK_WITH_ZLIB

enum {
    GZIP_WINDOW = 16 + MAX_WBITS, /* zlib's way to ask for a gzip wrapper */
    BELIEVABLE_RATIO = 16,        /* a larger one may be real, but is more often the last bytes of a cut-off file */
    MAX_STEP = 1 << 30,           /* zlib counts in 32 bits */
};

/* A gzip file ends with its content's size, which usually saves growing the buffer. */
static size_t expected_size(const wki_data_file *source) {
    unsigned char last[4] = {0};
    if (source->size >= sizeof last) {
        wki_data_file_read(source, source->size - sizeof last, sizeof last, last);
    }
    size_t stated = last[0] | (size_t)last[1] << 8 | (size_t)last[2] << 16 | (size_t)last[3] << 24;
    return stated / BELIEVABLE_RATIO <= source->size ? stated : source->size;
}

static void gunzip(wki_data_file *source) {
    size_t capacity = expected_size(source) + 1;
    size_t size = 0;
    unsigned char *memory = wki_alloc(capacity);
    unsigned char *piece = wki_alloc(PIECE_BYTES);
    z_stream stream = wki_zlib_stream();
    int result = wk_error() ? Z_MEM_ERROR : inflateInit2(&stream, GZIP_WINDOW);
    for (size_t offset = 0; (result == Z_OK || result == Z_STREAM_END) && !wk_error();) {
        if (stream.avail_in == 0) {
            stream.next_in = piece;
            stream.avail_in = (unsigned)(source->size - offset < PIECE_BYTES ? source->size - offset : PIECE_BYTES);
            wki_data_file_read(source, offset, stream.avail_in, piece);
            offset += stream.avail_in;
        }
        if (result == Z_STREAM_END) {
            if (stream.avail_in == 0) {
                break;
            }
            inflateReset(&stream); /* another member follows, as after `cat a.gz b.gz` */
        }
        if (!wk_error() && wki_reserve(&memory, &capacity, size + 1, 1) == WK_OK) {
            stream.next_out = memory + size;
            stream.avail_out = (unsigned)(capacity - size < MAX_STEP ? capacity - size : MAX_STEP);
            result = inflate(&stream, Z_NO_FLUSH);
            size = (size_t)(stream.next_out - memory);
        }
    }
    if (result == Z_BUF_ERROR) {
        wki_fail(WK_ERROR_FORMAT, "'%s' is cut off: its gzip stream ends early, after %zu bytes", source->path,
                 source->size);
    } else if (result != Z_STREAM_END) {
        wki_fail(WK_ERROR_FORMAT, "'%s' is a damaged gzip file: %s", source->path,
                 stream.msg ? stream.msg : zError(result));
    }
    inflateEnd(&stream);
    wki_free(piece);
    replace_bytes(source, memory, size);
}

#else

static void gunzip(wki_data_file *source) {
    wki_fail(WK_ERROR_UNSUPPORTED, "'%s' is gzipped, but Wick was built with WICK_WITH_ZLIB=OFF. Unpack it with gunzip",
             source->path);
}

#endif

static bool has_gzip_name(const char *path) {
    size_t length = strlen(path);
    return length >= 3 && (strcmp(path + length - 3, ".gz") == 0 || strcmp(path + length - 3, ".GZ") == 0);
}

wk_status wki_data_file_open(wki_data_file *source, const char *path, bool headerless) {
    *source = (wki_data_file){.path = wki_strdup(path)};
    if (!source->path) {
        return wk_error();
    }
    source->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    source->is_open = source->descriptor >= 0;
    if (!source->is_open || fstat(source->descriptor, &source->as_opened) != 0) {
        return wki_fail_system(errno, "open", path);
    }
    if (S_ISREG(source->as_opened.st_mode) && source->as_opened.st_size > 0) {
        source->size = (size_t)source->as_opened.st_size;
    } else {
        read_stream(source);
    }
    if (!wk_error() && (!headerless || has_gzip_name(path)) && wki_data_file_starts_with(source, "\x1f\x8b", 2)) {
        gunzip(source);
    }
    return wk_error();
}
