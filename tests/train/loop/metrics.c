/* The JSON Lines file. */
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/train/loop/trainer.h"

#if WICK_WITH_JANSSON

#define KEPT "{\"step\":1}\n{\"step\":2,\"loss\":0.5}\n{\"step\":2,\"val_loss\":1}\n"

static void append_step(int64_t resume_at, int64_t step) {
    wk_metrics_file *metrics = wk_metrics_file_open("m.jsonl", resume_at);
    wk_metrics_file_write(metrics, step, WK_NO_METRICS);
    wk_metrics_file_sync(metrics);
    wk_metrics_file_close(metrics);
}

TEST(a_line_is_json_and_in_the_file_at_once) {
    write_text("m.jsonl", KEPT, strlen(KEPT));
    wk_metrics_file *metrics = wk_metrics_file_open("m.jsonl", 0);
    const wk_metric values[] = {{"lr", 3e-3}, {"n", 7}, {"a\"b", NAN}, {"big", -1e300}, {"inf", INFINITY}};
    wk_metrics_file_write(metrics, 1, (wk_metrics){values, COUNT_OF(values)});
    ck_assert_str_eq(read_text("m.jsonl"),
                     "{\"step\":1,\"lr\":0.003,\"n\":7,\"a\\\"b\":null,\"big\":-1e300,\"inf\":null}\n");
    wk_metrics_file_close(metrics);
}

TEST(resuming_cuts_later_lines_wherever_they_end) {
    const char text[] = KEPT "{\"step\":3,\"loss\":0.25}\n{\"step\":40}\n";
    for (size_t length = strlen(KEPT); length < sizeof text; length++) {
        write_text("m.jsonl", text, length);
        append_step(2, 3);
        ck_assert_str_eq(read_text("m.jsonl"), KEPT "{\"step\":3}\n");
    }
}

TEST(resuming_cuts_the_zeros_that_a_power_cut_leaves) {
    const char text[] = KEPT "{\"st\0\0\0\0oss\":1}\n";
    write_text("m.jsonl", text, sizeof text - 1);
    append_step(2, 3);
    ck_assert_str_eq(read_text("m.jsonl"), KEPT "{\"step\":3}\n");
}

TEST_EACH(resuming_leaves_another_kind_of_file_alone, 5) {
    const char texts[][16] = {"a,b\n1,2\n", "{\"name\":1}\n", "{\"name\":1}", "notes", "\0\0\10\1"};
    size_t length = 2 + strlen(texts[_i] + 2);
    write_text("m.jsonl", texts[_i], length);
    ck_assert_ptr_null(wk_metrics_file_open("m.jsonl", 2));
    assert_error(WK_ERROR_FORMAT, "line 1", "m.jsonl");
    ck_assert_mem_eq(read_text("m.jsonl"), texts[_i], length);
}

TEST(bad_lines_and_paths_are_refused) {
    ck_assert_ptr_null(wk_metrics_file_open("no/such.jsonl", 0));
    assert_error(WK_ERROR_IO, "no/such.jsonl");
    wk_metrics_file *metrics = wk_metrics_file_open("m.jsonl", 5);
    wk_metrics_file_write(metrics, 4, WK_NO_METRICS);
    assert_error(WK_ERROR_ARGUMENT, "step 4 cannot follow step 5");
    const char *names[] = {"step", "\xff", NULL};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        wk_metrics_file_write(metrics, 6, WK_METRICS({names[i], 1}));
        assert_error(WK_ERROR_ARGUMENT, "value 0");
    }
    wk_metrics_file_close(metrics);
    ck_assert_str_eq(read_text("m.jsonl"), "");
}

TEST(a_write_that_does_not_fit_is_an_error_and_leaves_no_half_line) {
    write_text("m.jsonl", KEPT, strlen(KEPT));
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){strlen(KEPT) + 4, limit.rlim_max});
    append_step(2, 3);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_error(WK_ERROR_IO, "cannot write 'm.jsonl'");
    ck_assert_str_eq(read_text("m.jsonl"), KEPT);
}

TEST(a_pipe_takes_metrics_too) {
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    char text[32];
    snprintf(text, sizeof text, "/dev/fd/%d", ends[1]);
    ck_assert_int_eq(symlink(text, "m.jsonl"), 0);
    append_step(2, 3);
    assert_ok();
    ck_assert_int_eq(read(ends[0], text, sizeof text), strlen("{\"step\":3}\n"));
    close(ends[0]);
    close(ends[1]);
}

#else

TEST(metrics_name_the_switch_that_is_off) {
    ck_assert_ptr_null(wk_metrics_file_open("m.jsonl", 0));
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_JANSSON");
}

#endif
