/* The examples on their default data, from the package dataset-fashion-mnist. */
#include <string.h>

#include "tests/examples/program.h"

TEST(the_quickstart_learns_in_at_most_50_lines) {
    ck_assert_double_gt(accuracy_of(run("wick-quickstart")), 0.84);
    int lines = 0;
    for (const char *c = read_file(WICK_SOURCE_DIR "/examples/quickstart.c", NULL); *c; c++) {
        lines += *c == '\n';
    }
    ck_assert_int_le(lines, 50);
}

TEST(the_readme_shows_the_quickstart_as_it_is) {
    const char *readme = read_file(WICK_SOURCE_DIR "/README.md", NULL);
    ck_assert_ptr_nonnull(strstr(readme, read_file(WICK_SOURCE_DIR "/examples/quickstart.c", NULL)));
}

TEST(one_two_and_three_threads_give_the_same_checkpoint) {
    for (int threads = 1; threads <= 3; threads++) {
        accuracy_of(run("wick-classify --threads %d --stop-after 12 --checkpoint %d.h5", threads, threads));
    }
    assert_same_checkpoint("2.h5", "1.h5");
    assert_same_checkpoint("3.h5", "1.h5");
    wk_state *state = wk_checkpoint_read("1.h5", NULL);
    assert_values(wk_max(wk_state_get_tensor(state, "classify/mean")), 0.286 * 255);
    assert_values(wk_max(wk_state_get_tensor(state, "classify/std")), 0.353 * 255);
    wk_state_free(state);
}
