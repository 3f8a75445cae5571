/* The progress bar, in a file and on a pseudo-terminal. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/train/loop/trainer.h"

static void show_a_run(FILE *file, int64_t last) {
    wk_progress *progress = wk_progress_new(file, 0, 1000);
    for (int64_t done = 1; done <= last; done++) {
        wk_progress_update(progress, done, "epoch 1/1", WK_METRICS({"loss", 0.25}));
        if (done == 500) {
            wk_progress_print(progress, "half %s", "way");
        }
    }
    wk_progress_free(progress);
    fclose(file);
}

TEST(a_file_gets_plain_lines_and_the_last_count) {
    show_a_run(fopen("log", "w"), 950);
    const char *text = read_text("log");
    ck_assert_ptr_null(strpbrk(text, "\r\033"));
    ck_assert_int_eq(count_of(text, "\n"), 11);
    ck_assert_int_eq(count_of(text, "  ETA "), 10);
    ck_assert_int_eq(count_of(text, "  loss 0.2500\n"), 10);
    ck_assert_int_eq(count_of(text, "epoch 1/1   300/1000  30%  "), 1);
    ck_assert_int_eq(count_of(text, "\nhalf way\n"), 1);
    ck_assert_int_eq(count_of(text, "950/1000"), 1);
}

TEST_EACH(a_terminal_gets_one_line_that_never_wraps, 3) {
    const unsigned short columns = (const unsigned short[]){120, 80, 20}[_i];
    setenv("TERM", "xterm", 1);
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = columns});
    show_a_run(fdopen(open(ptsname(terminal), O_WRONLY | O_NOCTTY), "w"), 1000);
    char text[8192] = "";
    size_t length = 0;
    for (ssize_t got = 0; (got = read(terminal, text + length, sizeof text - 1 - length)) > 0;) {
        length += (size_t)got;
    }
    close(terminal);
    ck_assert_int_eq(count_of(text, "\n"), 2);
    ck_assert_int_eq(count_of(text, "\r\033[Khalf way\r\n"), 1);
    ck_assert_int_eq(count_of(text, "########] 1000/1000 100%"), columns >= 80);
    for (const char *piece = strtok(text, "\r\n"); piece; piece = strtok(NULL, "\r\n")) {
        ck_assert_uint_lt(strcspn(piece, "\033"), columns);
    }
}

TEST(a_count_out_of_range_is_refused) {
    ck_assert_ptr_null(wk_progress_new(stderr, 3, 2));
    assert_error(WK_ERROR_ARGUMENT, "3 steps of 2");
    wk_progress *progress = wk_progress_new(stderr, 0, 2);
    wk_progress_update(progress, 3, NULL, WK_NO_METRICS);
    assert_error(WK_ERROR_ARGUMENT, "3 is not in [0, 2]");
    wk_progress_free(progress);
}
