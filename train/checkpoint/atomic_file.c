/* The draft, its lock, and the renames that commit it. */
#include "train/checkpoint/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/state/region.h"
#include "train/checkpoint/input.h"

enum { MOST_LINKS = 40, PERMISSIONS = 0777, NEW_FILE_MODE = 0666 };

wk_status wki_path_format(wki_path *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    return length < (int)sizeof path->text ? WK_OK : wki_fail_system(ENAMETOOLONG, "write", path->text);
}

static wk_status set_target(wki_atomic_file *file, const char *folder, const char *path) {
    if (wki_path_format(&file->target, "%s%s", folder, path)) {
        return wk_error();
    }
    const char *slash = strrchr(file->target.text, '/');
    file->name = slash ? slash + 1 : file->target.text;
    return slash ? wki_path_format(&file->folder, "%.*s", (int)(file->name - file->target.text), file->target.text)
                 : wki_path_format(&file->folder, "./");
}

/* Unlike realpath, this also follows a link to a file that is yet to be made. */
static wk_status follow_links(wki_atomic_file *file, const char *path) {
    set_target(file, "", path);
    for (int i = 0; i < MOST_LINKS && !wk_error(); i++) {
        wki_path link = {{0}};
        if (readlink(file->target.text, link.text, sizeof link.text - 1) < 0) {
            return WK_OK;
        }
        set_target(file, link.text[0] == '/' ? "" : file->folder.text, link.text);
    }
    return wki_fail_system(ELOOP, "write", path);
}

static bool still_has_name(int descriptor, const char *path) {
    struct stat held;
    struct stat named;
    return fstat(descriptor, &held) == 0 && lstat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

/* A draft that is there already is never reused: a killed save may have linked it to a name that is kept. */
static wk_status open_draft(wki_atomic_file *file) {
    const char *draft = file->draft.text;
    for (;;) {
        int descriptor = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, NEW_FILE_MODE);
        bool is_new = descriptor >= 0;
        if (!is_new && errno != EEXIST) {
            return wki_fail_system(errno, "write", file->target.text);
        }
        if (!is_new) {
            descriptor = open(draft, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        }
        if (descriptor < 0) {
            if (errno == ENOENT) {
                continue;
            }
            return wki_fail_system(errno, "clear away", draft);
        }
        /* Where the file system has no locks, a lone writer still gets through. */
        while (flock(descriptor, LOCK_EX) != 0 && errno == EINTR) {
        }
        bool is_ours = still_has_name(descriptor, draft);
        if (is_ours && is_new) {
            file->descriptor = descriptor;
            return WK_OK;
        }
        int error = is_ours && unlink(draft) != 0 ? errno : 0;
        close(descriptor);
        if (error) {
            return wki_fail_system(error, "clear away", draft);
        }
    }
}

wk_status wki_atomic_begin(wki_atomic_file *file, const char *path) {
    file->descriptor = -1;
    file->is_committed = false;
    if (follow_links(file, path)) {
        return wk_error();
    }
    struct stat old;
    bool exists = stat(file->target.text, &old) == 0;
    if (!*file->name || (exists && !S_ISREG(old.st_mode))) {
        return wki_fail(WK_ERROR_IO, "cannot write '%s': it is not the name of a regular file", path);
    }
    if (wki_path_format(&file->draft, "%s.%s.wick-draft", file->folder.text, file->name) ||
        wki_path_format(&file->alias, "%s.%s.wick-alias", file->folder.text, file->name) || open_draft(file)) {
        return wk_error();
    }
    unlink(file->alias.text);
    if (exists) {
        /* A private file stays private. Its owner must be able to lock a draft that was left behind. */
        fchmod(file->descriptor, (old.st_mode & PERMISSIONS) | S_IRUSR | S_IWUSR);
    }
    return WK_OK;
}

/* EINVAL: the file system has nothing to sync. */
static int sync_descriptor(int descriptor) {
    while (fsync(descriptor) != 0 && errno != EINVAL) {
        if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

wk_status wki_atomic_sync(wki_atomic_file *file) {
    int error = sync_descriptor(file->descriptor);
    return error ? wki_fail_system(error, "write", file->target.text) : WK_OK;
}

static int copy_to_alias(const wki_atomic_file *file, void *buffer) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0) {
        return errno;
    }
    int copy = open(file->alias.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & PERMISSIONS);
    if (copy < 0) {
        return errno;
    }
    int error = 0;
    for (uint64_t done = 0, size = (uint64_t)status.st_size; done < size && !error; done += WKI_PIECE_BYTES) {
        size_t count = size - done < WKI_PIECE_BYTES ? size - done : WKI_PIECE_BYTES;
        error = wki_read_at(file->descriptor, done, buffer, count);
        error = error ? error : wki_write_at(copy, done, buffer, count);
    }
    error = error ? error : sync_descriptor(copy);
    close(copy);
    return error;
}

wk_status wki_atomic_link(wki_atomic_file *file, const char *path) {
    int error = 0;
    if (link(file->draft.text, file->alias.text) != 0) {
        /* FAT and many mounts of object stores have no hard links. */
        void *buffer = wki_alloc(WKI_PIECE_BYTES);
        error = buffer ? copy_to_alias(file, buffer) : ENOMEM;
        wki_free(buffer);
    }
    if (!error && rename(file->alias.text, path) != 0) {
        error = errno;
    }
    if (error) {
        unlink(file->alias.text);
        return wki_fail_system(error, "write", path);
    }
    return WK_OK;
}

wk_status wki_atomic_commit(wki_atomic_file *file) {
    if (rename(file->draft.text, file->target.text) != 0) {
        return wki_fail_system(errno, "write", file->target.text);
    }
    file->is_committed = true;
    /* Other HDF5 programs take a lock to open a file. */
    flock(file->descriptor, LOCK_UN);
    int folder = open(file->folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        /* A folder that may be written but not read cannot be synced by anyone. */
        return errno == EACCES ? WK_OK : wki_fail_system(errno, "sync the folder of", file->target.text);
    }
    int error = sync_descriptor(folder);
    close(folder);
    return error ? wki_fail_system(error, "sync the folder of", file->target.text) : WK_OK;
}

void wki_atomic_end(wki_atomic_file *file) {
    if (file->descriptor >= 0) {
        if (!file->is_committed) {
            unlink(file->draft.text);
        }
        /* A child that was forked meanwhile shares the lock, and would keep it past the close. */
        flock(file->descriptor, LOCK_UN);
        close(file->descriptor);
    }
}
