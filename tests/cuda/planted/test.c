/* The simulator catches each planted bug, and has nothing to say about its mended twin. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cuda/planted/bugs.h"
#include "tests/cuda/sim/sim.h"
#include "tests/support/test.h"

typedef struct {
    bool succeeded;
    char said[1024];
} outcome;

/* A fault aborts, so each run is a process of its own. */
static outcome run(const planted_bug *bug, bool mended, bool reversed, bool portable) {
    FILE *log = tmpfile();
    ck_assert_ptr_nonnull(log);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(fileno(log), STDERR_FILENO);
        sim_get_settings()->reversed = reversed;
        sim_get_settings()->portable = portable;
        bool right = bug->run(mended);
        fputs(right ? "" : WRONG_RESULT, stderr);
        _exit(right ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    outcome result = {.succeeded = status == 0};
    ck_assert_int_ge(pread(fileno(log), result.said, sizeof result.said - 1, 0), 0);
    fclose(log);
    return result;
}

static void assert_mended_passes(const planted_bug *bug, bool portable) {
    for (int reversed = 0; reversed < 2; reversed++) {
        outcome result = run(bug, true, reversed, portable);
        ck_assert_msg(result.succeeded, "%s, mended: %s", bug->name, result.said);
    }
}

static void assert_caught(const planted_bug *bug, bool portable) {
    const char *words = SIM_ADDRESS_SANITIZER ? bug->with_address_sanitizer : bug->with_hooks;
    for (int reversed = 0; words; reversed++) {
        outcome result = run(bug, false, reversed, portable);
        if (!result.succeeded && strstr(result.said, words)) {
            return;
        }
        ck_assert_msg(!reversed, "%s is not caught with \"%s\": %s", bug->name, words, result.said);
    }
}

TEST_EACH(a_planted_bug_is_caught_and_its_mended_twin_is_not, PLANTED_BUG_COUNT) {
    assert_mended_passes(&planted_bugs[_i], false);
    assert_caught(&planted_bugs[_i], false);
}

TEST(the_portable_fibers_and_protection_do_the_same) {
    for (const planted_bug *bug = planted_bugs; bug < planted_bugs + PLANTED_BUG_COUNT; bug++) {
        assert_mended_passes(bug, true);
        if (strstr(bug->name, "missing barrier") || strstr(bug->name, "host")) {
            assert_caught(bug, true);
        }
    }
}

/* This is why there are two orders. */
TEST(each_missing_event_wait_shows_in_one_order_only) {
    int found = 0;
    for (const planted_bug *bug = planted_bugs; bug < planted_bugs + PLANTED_BUG_COUNT; bug++) {
        if (strstr(bug->name, "missing event wait")) {
            bool before_a_read = strstr(bug->name, "read") != NULL;
            ck_assert(run(bug, false, false, false).succeeded != before_a_read);
            ck_assert(run(bug, false, true, false).succeeded == before_a_read);
            found++;
        }
    }
    ck_assert_int_eq(found, 2);
}
