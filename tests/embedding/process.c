/* Reading a process's settings. */
#include "tests/embedding/process.h"

#include <fcntl.h>
#include <fenv.h>
#include <float.h>
#include <limits.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_DESCRIPTORS = 256 };

static void describe_signals(FILE *text) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        fprintf(text, "signal %d: handler %#jx, flags %#x, blocked %d\n", number, (uintmax_t)action.sa_handler,
                action.sa_flags, sigismember(&blocked, number));
    }
}

static void describe_floating_point(FILE *text) {
    volatile float least_normal = FLT_MIN, subnormal = least_normal / 2;
    fprintf(text, "rounding %d, traps %d, subnormals %d\n", fegetround(), fegetexcept(), subnormal * 2 == FLT_MIN);
}

static void describe_files(FILE *text) {
    char folder[PATH_MAX];
    mode_t mask = umask(0);
    umask(mask);
    fprintf(text, "folder %s, umask %o\nopen files", getcwd(folder, sizeof folder), mask);
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++) {
        if (fcntl(descriptor, F_GETFD) >= 0) {
            fprintf(text, " %d", descriptor);
        }
    }
    fputc('\n', text);
}

char *describe_process(void) {
    char *result = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&result, &size);
    describe_signals(text);
    describe_floating_point(text);
    describe_files(text);
    fprintf(text, "locale %s, the thread's %p\n", setlocale(LC_ALL, NULL), (void *)uselocale((locale_t)0));
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    fprintf(text, "cores %d\n", CPU_COUNT(&cores));
    for (int resource = 0; resource < RLIMIT_NLIMITS; resource++) {
        struct rlimit limit = {0};
        getrlimit(resource, &limit);
        fprintf(text, "limit %d: %ju\n", resource, (uintmax_t)limit.rlim_cur);
    }
    for (char **variable = environ; *variable; variable++) {
        fprintf(text, "%s\n", *variable);
    }
    fputs("the end of the environment\n", text);
    fclose(text);
    return result;
}

const char *first_change(const char *before, char *after) {
    char *line = after;
    for (size_t i = 0; before[i] == after[i]; i++) {
        if (!after[i]) {
            return NULL;
        }
        line = after[i] == '\n' ? &after[i + 1] : line;
    }
    line[strcspn(line, "\n")] = '\0';
    return line;
}
