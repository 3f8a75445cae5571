/* A wick-classify run that is stopped, interrupted or killed ends as one that was not. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/examples/program.h"

/* An epoch has 30 steps. The schedule is so long that a run cannot end before the test ends it. */
#define ENDLESS "wick-classify --data trees.csv --label species --model tiny --batch-size 4 --epochs 1000000"
#define RESUMABLE ENDLESS " --checkpoint run.h5 --metrics run.jsonl --resume"

enum { ROWS = 150, POLL_MICROSECONDS = 1000 };

/* The whole training lines in the metrics, which must be steps 1, 2 and so on. */
static int count_steps(void) {
    int steps = 0;
    char *line = access("run.jsonl", F_OK) == 0 ? read_file("run.jsonl", NULL) : "";
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        const char *step = strstr(line, "\"step\":");
        if (strstr(line, "\"grad_norm\"") && (!step || strtol(step + strlen("\"step\":"), NULL, 10) != ++steps)) {
            ck_abort_msg("expected step %d in %s", steps, line);
        }
    }
    return steps;
}

static outcome signal_after(pid_t child, int steps, int signal_number) {
    for (bool reached = false; !reached; usleep(POLL_MICROSECONDS)) {
        ck_assert_msg(waitpid(child, NULL, WNOHANG) == 0, "it ended early: %s", read_file("stderr", NULL));
        wk_scope scope = wk_scope_begin();
        reached = count_steps() >= steps;
        wk_scope_end(scope, NULL);
    }
    kill(child, signal_number);
    return finish(child);
}

static void assert_resumes_to_the_same_end(void) {
    int last = count_steps() + 40;
    outcome resumed = expect(run(RESUMABLE " --stop-after %d --prefetch 2", last), 0, "esuming");
    outcome whole = expect(run(ENDLESS " --checkpoint whole.h5 --metrics whole.jsonl --stop-after %d", last), 0, "");
    ck_assert_str_eq(resumed.out, whole.out);
    assert_same_checkpoint("run.h5", "whole.h5");
    ck_assert_int_eq(count_steps(), last);
    ck_assert(strcmp(read_file("run.jsonl", NULL), read_file("whole.jsonl", NULL)) == 0);
}

TEST_EACH(a_stopped_run_resumes_to_the_same_bits, 3) {
    int step = (int[]){17, 30, 31}[_i];
    write_trees("trees.csv", ROWS, false);
    accuracy_of(expect(run(RESUMABLE " --stop-after %d", step), 0, "afresh"));
    ck_assert_int_eq(count_steps(), step);
    assert_resumes_to_the_same_end();
}

TEST(a_run_killed_again_and_again_resumes_to_the_same_bits) {
    write_trees("trees.csv", ROWS, false);
    for (int kills = 0; kills < 3; kills++) {
        int steps = count_steps() + 11;
        expect(signal_after(start(RESUMABLE " --checkpoint-every 7 --prefetch 3"), steps, SIGKILL), -SIGKILL, "");
    }
    assert_resumes_to_the_same_end();
}

TEST_EACH(a_signal_saves_the_run_and_stops_it, 2) {
    write_trees("trees.csv", ROWS, false);
    outcome result = expect(signal_after(start(RESUMABLE), 5, _i ? SIGTERM : SIGINT), 1, "with --resume");
    ck_assert_str_eq(result.out, "");
    assert_resumes_to_the_same_end();
}

TEST(resuming_a_finished_run_only_reports_its_result) {
    const char *command = "wick-classify --data trees.csv --label species --model tiny --checkpoint run.h5 --resume";
    write_trees("trees.csv", ROWS, false);
    double accuracy = accuracy_of(run("%s", command));
    ck_assert_int_eq(link("run.h5", "before.h5"), 0);
    ck_assert_double_eq(accuracy_of(run("%s", command)), accuracy);
    assert_same_checkpoint("run.h5", "before.h5");
}

TEST(resuming_with_other_data_or_settings_says_so_and_changes_nothing) {
    write_trees("trees.csv", ROWS, false);
    accuracy_of(run(RESUMABLE " --stop-after 5"));
    expect(run(RESUMABLE " --stop-after 5 --lr 0.5"), 0, "goes on as it began, with --lr 0.003");
    ck_assert_int_eq(link("run.h5", "before.h5"), 0);
    expect(run(RESUMABLE " --stop-after 9 --batch-size 8"), 1, "batch size");
    expect(run(RESUMABLE " --stop-after 9 --model mlp"), 1, "--model");
    char *text = read_file("trees.csv", NULL);
    strstr(text, "10.0,")[3] = '1';
    write_text("trees.csv", text);
    expect(run(RESUMABLE " --stop-after 9"), 1, "other data");
    assert_same_checkpoint("run.h5", "before.h5");
    ck_assert_int_eq(count_steps(), 5);
}
