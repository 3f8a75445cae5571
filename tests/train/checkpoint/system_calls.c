/* The wrappers behind system_calls.h. */
#include "tests/train/checkpoint/system_calls.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

fault_plan faults;

static bool is_due(char call) {
    size_t length = strlen(faults.log);
    bool repeats = call == 'w' && length > 0 && faults.log[length - 1] == call;
    if (call != 'p' && !repeats && length + 1 < sizeof faults.log) {
        faults.log[length] = call;
    }
    return faults.calls && strchr(faults.calls, call) &&
           (--faults.countdown == 0 || (faults.has_struck && faults.lasts));
}

static int strike(void) {
    if (!faults.error) {
        raise(SIGKILL);
    }
    faults.has_struck = true;
    errno = faults.error;
    return -1;
}

#define WRAP(result, name, parameters) \
    result __real_##name parameters; \
    result __wrap_##name parameters; \
    result __wrap_##name parameters

WRAP(ssize_t, pwrite, (int descriptor, const void *data, size_t size, off_t offset)) {
    bool due = is_due('w');
    ssize_t written = __real_pwrite(descriptor, data, due ? size / 2 : size, offset);
    return due ? strike() : written;
}

WRAP(ssize_t, pread, (int descriptor, void *out, size_t size, off_t offset)) {
    return is_due('p') ? strike() : __real_pread(descriptor, out, size, offset);
}

WRAP(int, fsync, (int descriptor)) {
    struct stat status;
    bool is_folder = fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode);
    return is_due(is_folder ? 'd' : 's') ? strike() : __real_fsync(descriptor);
}

WRAP(int, link, (const char *from, const char *to)) {
    return is_due('l') ? strike() : __real_link(from, to);
}

WRAP(int, rename, (const char *from, const char *to)) {
    return is_due('r') ? strike() : __real_rename(from, to);
}

WRAP(int, unlink, (const char *path)) {
    return is_due('u') ? strike() : __real_unlink(path);
}
