/* Where a save goes: the last N, the best, links, and paths that cannot be written. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/train/checkpoint/files.h"

static void save_step(int format, int step, int keep_last) {
    wk_save_options options = WK_SAVE_DEFAULTS;
    options.keep_last = keep_last;
    options.step = step;
    save_sample(run_path(format, ""), step, &options);
    assert_ok();
}

static void save_score(int format, int seed, wk_keep_best mode, double score) {
    wk_save_options options = WK_SAVE_DEFAULTS;
    options.keep_best = mode;
    options.score = score;
    save_sample(run_path(format, ""), seed, &options);
    assert_ok();
}

static bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

TEST_EACH(the_last_saves_are_kept_and_no_other_file_is_removed, FORMAT_COUNT) {
    const char *others[] = {run_path(_i, ".step-007"), run_path(_i, ".step-1x"), run_path(_i, "2.step-1"),
                            run_path(_i, ".step-"),    "run.step-1.csv",         run_path(_i, ".step-500")};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        write_file(others[i], "mine", 4);
    }
    for (int step = 8; step <= 11; step++) {
        save_step(_i, step, 2);
    }
    save_step(_i, 11, 2);
    ck_assert(!exists(run_path(_i, ".step-8")) && !exists(run_path(_i, ".step-9")));
    ck_assert_int_eq(seed_in(run_path(_i, ".step-10")), 10);
    ck_assert_int_eq(seed_in(run_path(_i, ".step-11")), 11);
    save_step(_i, 12, 0);
    ck_assert(!exists(run_path(_i, ".step-12")) && seed_in(run_path(_i, ".step-11")) == 11);
    ck_assert_int_eq(seed_in(run_path(_i, "")), 12);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        ck_assert_str_eq((char *)read_file(others[i]).data, "mine");
    }
}

TEST_EACH(the_best_save_is_kept_by_the_score_in_its_file, FORMAT_COUNT) {
    const char *best = run_path(_i, ".best");
    save_score(_i, 1, WK_KEEP_BEST_MIN, NAN);
    ck_assert(!exists(best));
    const struct {
        double score;
        wk_keep_best mode;
        int best;
    } saves[] = {{0.5, WK_KEEP_BEST_MIN, 0}, {0.7, WK_KEEP_BEST_MIN, 0}, {0.5, WK_KEEP_BEST_MIN, 0},
                 {NAN, WK_KEEP_BEST_MIN, 0}, {-1, WK_KEEP_BEST_MIN, 4},  {-5, WK_KEEP_BEST_NONE, 4},
                 {-2, WK_KEEP_BEST_MAX, 4},  {3, WK_KEEP_BEST_MAX, 7},   {1, WK_KEEP_BEST_ALWAYS, 8},
                 {2, WK_KEEP_BEST_MAX, 9}};
    for (int i = 0; i < (int)COUNT_OF(saves); i++) {
        save_score(_i, i, saves[i].mode, saves[i].score);
        ck_assert_int_eq(seed_in(best), saves[i].best);
        ck_assert_int_eq(seed_in(run_path(_i, "")), i);
    }
    write_file(best, "damaged", 7);
    save_score(_i, 20, WK_KEEP_BEST_MAX, 0);
    ck_assert_int_eq(seed_in(best), 20);
}

TEST(a_save_goes_through_a_symbolic_link_and_keeps_permissions) {
    char target[64];
    snprintf(target, sizeof target, "disk/%s", run_path(0, ""));
    ck_assert(mkdir("disk", 0700) == 0 && symlink(target, run_path(0, "")) == 0);
    save_sample(run_path(0, ""), 1, NULL);
    ck_assert_int_eq(chmod(target, 0640), 0);
    save_sample(run_path(0, ""), 2, NULL);
    struct stat status;
    ck_assert(lstat(run_path(0, ""), &status) == 0 && S_ISLNK(status.st_mode));
    ck_assert(stat(target, &status) == 0 && (status.st_mode & 0777) == 0640);
    ck_assert_int_eq(seed_in(target), 2);
}

TEST(a_path_that_cannot_be_written_is_named_and_left_as_it_is) {
    const char *path = run_path(0, "");
    char nested[64];
    snprintf(nested, sizeof nested, "absent/%s", path);
    save_sample(nested, 1, NULL);
    assert_error(WK_ERROR_NOT_FOUND, "checkpoint_save", nested);
    ck_assert_int_eq(mkfifo(path, 0600), 0);
    save_sample(path, 1, NULL);
    assert_error(WK_ERROR_IO, path, "regular file");
    ck_assert(unlink(path) == 0 && symlink(path, path) == 0);
    save_sample(path, 1, NULL);
    assert_error(WK_ERROR_IO, path, "symbolic links");
    ck_assert_uint_eq(strlen(folder_listing(".")), strlen(path) + 1);
}

TEST(options_that_mean_nothing_are_refused) {
    wk_save_options options;
    wk_save_options_init(&options, sizeof options);
    options.keep_last = -1;
    save_sample(run_path(0, ""), 1, &options);
    assert_error(WK_ERROR_ARGUMENT, "keep_last is -1");
    options = (wk_save_options){0};
    save_sample(run_path(0, ""), 1, &options);
    assert_error(WK_ERROR_ARGUMENT, "wk_save_options");
    ck_assert_str_eq(folder_listing("."), "");
}
