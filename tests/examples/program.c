/* Running the example programs, and looking at what they leave. */
#include "tests/examples/program.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/mpirun.h"

enum { MAX_ARGUMENTS = 64, COMMAND_SIZE = 4096 };

/* The launcher's words, if any, go before the program's path. */
static pid_t launch(char *launcher, const char *format, va_list values) {
    char command[COMMAND_SIZE];
    vsnprintf(command, sizeof command, format, values);
    char *rest = command;
    char path[2 * COMMAND_SIZE];
    snprintf(path, sizeof path, "%s/bin/%s", WICK_BINARY_DIR, strsep(&rest, " "));
    char *arguments[MAX_ARGUMENTS + 1] = {NULL};
    int count = 0;
    while (launcher) {
        arguments[count++] = strsep(&launcher, " ");
    }
    arguments[count++] = path;
    while (rest && count < MAX_ARGUMENTS) {
        arguments[count++] = strsep(&rest, " ");
    }

    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* a failed test leaves nothing running */
        dup2(creat("stdout", 0600), STDOUT_FILENO);
        dup2(creat("stderr", 0600), STDERR_FILENO);
        execvp(arguments[0], arguments);
        _exit(127);
    }
    ck_assert_int_gt(child, 0);
    return child;
}

pid_t start(const char *format, ...) {
    va_list values;
    va_start(values, format);
    pid_t child = launch(NULL, format, values);
    va_end(values);
    return child;
}

pid_t start_ranks(int ranks, const char *format, ...) {
    char launcher[COMMAND_SIZE];
    snprintf(launcher, sizeof launcher, TEST_MPIRUN "-n %d --stdin none", ranks);
    va_list values;
    va_start(values, format);
    pid_t child = launch(launcher, format, values);
    va_end(values);
    return child;
}

outcome finish(pid_t child) {
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return (outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read_file("stdout", NULL),
                     read_file("stderr", NULL)};
}

outcome expect(outcome result, int status, const char *words) {
    ck_assert_msg(result.status == status && strstr(result.err, words),
                  "expected status %d and \"%s\", got %d: %.1500s", status, words, result.status, result.err);
    return result;
}

double accuracy_of(outcome result) {
    const char *line = strstr(expect(result, 0, "").out, "test_accuracy=");
    ck_assert_msg(line && strlen(line) == strlen("test_accuracy=0.8974\n"), "the output is \"%.1500s\"", result.out);
    return strtod(line + strlen("test_accuracy="), NULL);
}

void assert_same_checkpoint(const char *path, const char *expected_path) {
    wk_state *state = wk_checkpoint_read(path, NULL);
    wk_state *expected = wk_checkpoint_read(expected_path, NULL);
    assert_ok();
    ck_assert(wk_state_len(state) > 0 && wk_state_len(state) == wk_state_len(expected));
    for (size_t i = 0; i < wk_state_len(expected); i++) {
        const char *name = wk_state_name(expected, i);
        if (wk_state_kind_of(expected, i) == WK_STATE_TEXT) {
            ck_assert_pstr_eq(wk_state_get_text(state, name), wk_state_get_text(expected, name));
            continue;
        }
        wk_tensor *a = wk_state_get_tensor(state, name);
        wk_tensor *b = wk_state_get_tensor(expected, name);
        size_t size = (size_t)wk_numel(b) * wk_dtype_size(wk_dtype_of(b));
        ck_assert_msg(a && wk_numel(a) == wk_numel(b) && wk_dtype_of(a) == wk_dtype_of(b) &&
                          memcmp(wk_data_ptr(a), wk_data_ptr(b), size) == 0,
                      "%s differs", name);
    }
    wk_state_free(state);
    wk_state_free(expected);
}

void write_trees(const char *path, int rows, bool european) {
    static const char *const KINDS[] = {"oak", "=ash", "érable"};
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fputs(european ? "\xEF\xBB\xBFPark survey;;;\r\n\r\nSpecies;Planted;Girth;Height\r\n"
                   : "height,girth,planted,species\n",
          file);
    for (int row = 0; row < rows; row++) {
        int kind = row % 3;
        int height = (kind == 1 ? 200 : 100) + row * 7 % 31;
        int girth = 10 + row * 5 % 17;
        int planted = 1900000000 + (kind == 2 ? 30 : 0) + row % 11; /* float32 could not tell these apart */
        if (european) {
            fprintf(file, "\"%s\";%d;%d;%d,%d\r\n;;;\r\n", KINDS[kind], planted, girth, height / 10, height % 10);
        } else {
            fprintf(file, "%d.%d,%d,%d,%s\n", height / 10, height % 10, girth, planted, KINDS[kind]);
        }
    }
    ck_assert_int_eq(fclose(file), 0);
}
