/* The training programs under mpirun. */
#include <stdlib.h>
#include <string.h>

#include "tests/examples/program.h"

#define TREES "wick-classify --data trees.csv --label species --model tiny --epochs 2 --batch-size 9"

static double first_loss(const char *path) {
    return strtod(strstr(read_file(path, NULL), "\"loss\":") + strlen("\"loss\":"), NULL);
}

static bool has_once(const char *text, const char *words) {
    const char *found = strstr(text, words);
    return found && !strstr(found + 1, words);
}

TEST(ranks_train_as_one_process_would_and_speak_once) {
    write_trees("trees.csv", 150, false);
    double expected = accuracy_of(run(TREES " --metrics alone.jsonl"));
    const char *flags = " --sync-bn --shard-optimizer --checkpoint run.h5 --metrics run.jsonl --resume";
    outcome start = expect(finish(start_ranks(3, TREES "%s --stop-after 5", flags)), 0, "afresh");
    ck_assert(has_once(start.err, "Training tiny") && has_once(start.err, "stopped at step 5"));
    ck_assert_double_eq_tol(first_loss("run.jsonl"), first_loss("alone.jsonl"), 1e-6);
    ck_assert_double_eq(accuracy_of(expect(finish(start_ranks(2, TREES "%s", flags)), 0, "at step 5")), expected);
}

TEST(a_failure_on_rank_0_ends_all_ranks) {
    write_trees("trees.csv", 150, false);
    outcome result = expect(finish(start_ranks(2, TREES " --checkpoint no/such.h5")), 1, "cannot save");
    ck_assert_str_eq(result.out, "");
}

/* With a batch of one window, the second rank has none. */
TEST(a_gpt_trains_on_more_ranks_than_it_has_windows) {
    write_trees("trees.csv", 150, false);
    const char *command =
        "wick-gpt --data trees.csv --layers 1 --width 16 --heads 2 --context 8 --batch-size 1 --steps 3 --sample 4";
    expect(run("%s --checkpoint alone.h5", command), 0, "");
    ck_assert(has_once(expect(finish(start_ranks(2, "%s --checkpoint run.h5", command)), 0, "").out, "val_loss="));
    assert_same_checkpoint("run.h5", "alone.h5");
}
