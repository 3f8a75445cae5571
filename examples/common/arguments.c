/* Reading a command line. */
#include "arguments.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void usage_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\nTry %s --help.\n", program_invocation_short_name);
    va_end(arguments);
    exit(EXIT_USAGE);
}

void refuse_argument(const cursor *c) {
    const char *argument = c->next[0];
    usage_error(argument[0] == '-' ? "unknown flag '%s'" : "'%s' is not a flag, nor the value of one", argument);
}

bool take_switch(const cursor *c, const char *name) {
    return strcmp(c->next[0], name) == 0;
}

bool take(cursor *c, const char *name) {
    const char *argument = c->next[0];
    size_t length = strlen(name);
    if (strncmp(argument, name, length) != 0 || (argument[length] && argument[length] != '=')) {
        return false;
    }
    c->name = name;
    c->value = argument[length] ? argument + length + 1 : *++c->next;
    if (!c->value || !c->value[0] || (!argument[length] && strncmp(c->value, "--", 2) == 0)) {
        usage_error("%s needs a value", name);
    }
    return true;
}

bool asks_for_help(const cursor *c) {
    return take_switch(c, "--help") || take_switch(c, "-h");
}

bool value_is(const cursor *c, const char *text) {
    return strcmp(c->value, text) == 0;
}

uint64_t whole_number(const cursor *c, uint64_t least, uint64_t most) {
    errno = 0;
    uint64_t value = strtoull(c->value, NULL, 10);
    if (c->value[strspn(c->value, "0123456789")] || errno || value < least || value > most) {
        usage_error("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", c->name, least, most,
                    c->value);
    }
    return value;
}

int64_t count_from(const cursor *c, uint64_t least) {
    return (int64_t)whole_number(c, least, INT_MAX);
}

static double real_number(const cursor *c, bool may_be_zero, double limit) {
    char *end = NULL;
    double value = strtod(c->value, &end);
    if (*end || !((may_be_zero ? value >= 0 : value > 0) && value < limit)) {
        usage_error("%s takes a number %s 0%s, not '%s'", c->name, may_be_zero ? "of at least" : "above",
                    limit == 1 ? " and below 1" : "", c->value);
    }
    return value;
}

double positive_number(const cursor *c, double limit) {
    return real_number(c, false, limit);
}

double number_from_zero(const cursor *c, double limit) {
    return real_number(c, true, limit);
}

wk_device device_value(const cursor *c) {
    wk_device device = WK_CPU;
    if (wk_device_parse(c->value, &device) != WK_OK) {
        usage_error("%s takes cpu or cuda, or a card such as cuda:1, not '%s'", c->name, c->value);
    }
    return device;
}

wk_dtype precision_value(const cursor *c) {
    if (!value_is(c, "f32") && !value_is(c, "bf16")) {
        usage_error("%s takes f32 or bf16, not '%s'", c->name, c->value);
    }
    return value_is(c, "bf16") ? WK_BF16 : WK_F32;
}

typedef struct {
    char path[PATH_MAX];
} folder;

static folder folder_of(const char *path) {
    folder result;
    snprintf(result.path, sizeof result.path, "%.*s.", (int)(basename(path) - path), path);
    return result;
}

static bool exist_as_one(const char *a, const char *b) {
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* A file that is yet to be made is known by its folder and its name. */
static bool is_same_file(const char *a, const char *b) {
    return a && b &&
           (exist_as_one(a, b) ||
            (strcmp(basename(a), basename(b)) == 0 && exist_as_one(folder_of(a).path, folder_of(b).path)));
}

void refuse_unwritable(named_file file) {
    struct stat status;
    if (file.path && stat(file.path, &status) == 0 && !S_ISREG(status.st_mode)) {
        usage_error("%s cannot write '%s': it is not a regular file", file.flag, file.path);
    }
    if (file.path && access(folder_of(file.path).path, W_OK | X_OK) != 0) {
        usage_error("%s cannot write '%s': %s", file.flag, file.path, strerror(errno));
    }
}

void refuse_overwriting(const named_file *files, size_t count, size_t written) {
    for (size_t i = 0; i < written; i++) {
        for (size_t other = i + 1; other < count; other++) {
            if (is_same_file(files[i].path, files[other].path)) {
                usage_error("%s would overwrite '%s', which %s names", files[i].flag, files[other].path,
                            files[other].flag);
            }
        }
    }
}

int finish_program(void) {
    if (fflush(stdout) != 0 || ferror(stdout)) {
        wk_error_set(WK_ERROR_IO, "cannot write the results: %s", strerror(errno));
    }
    if (wk_error()) {
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, wk_error_message());
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
