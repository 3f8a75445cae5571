/* The main function of every suite. Only the tests run whose names hold each argument WORD, and no -WORD. */
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/test.h"

enum { MAX_TESTS = 1024, TIMEOUT_SECONDS = 600 /* only against hangs: no test is timed */ };

static struct {
    const TTest *test;
    int runs;
} tests[MAX_TESTS];
static int test_count;

static char root[PATH_MAX];
static wk_scope scope;
static size_t live_at_start;

void test_register(const TTest *test, int runs) {
    if (test_count == MAX_TESTS) {
        abort();
    }
    tests[test_count].test = test;
    tests[test_count++].runs = runs;
}

static void set_up(void) {
    char folder[] = "test-XXXXXX";
    ck_assert(chdir(root) == 0 && mkdtemp(folder) && chdir(folder) == 0);
    wk_set_check_aliasing(true);
    wk_manual_seed(0);
    scope = wk_scope_begin();
    live_at_start = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
}

static void tear_down(void) {
    assert_ok();
    wk_scope_end(scope, NULL);
    assert_ok();
    size_t live = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    ck_assert_msg(live == live_at_start, "%zu bytes leaked", live - live_at_start);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

static bool is_chosen(const char *name, char **words, int count) {
    bool chosen = true;
    for (int i = 0; i < count; i++) {
        chosen &= words[i][0] == '-' ? !strstr(name, words[i] + 1) : strstr(name, words[i]) != NULL;
    }
    return chosen;
}

int main(int argc, char **argv) {
    const char *temporary = getenv("TMPDIR");
    snprintf(root, sizeof root, "%s/wick-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(root)) {
        perror(root);
        return EXIT_FAILURE;
    }
    setenv("WICK_CHECK_ALIASING", "1", 1); /* for the threads and programs that tests start */
    setenv("WICK_FIXED_THREADS", "1", 1);  /* or a busy machine would run the tests of threads on one */

    TCase *all = tcase_create("all");
    tcase_add_checked_fixture(all, set_up, tear_down);
    tcase_set_timeout(all, TIMEOUT_SECONDS);
    for (int i = 0; i < test_count; i++) {
        if (is_chosen(tests[i].test->name, argv + 1, argc - 1)) {
            tcase_add_loop_test(all, tests[i].test, 0, tests[i].runs);
        }
    }
    Suite *suite = suite_create(basename(argv[0]));
    suite_add_tcase(suite, all);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
