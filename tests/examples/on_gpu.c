/* The examples with --device cuda, on the simulator. */
#include <stdlib.h>
#include <string.h>

#include "tests/examples/program.h"

#define TREES "wick-classify --data trees.csv --label species --model tiny --epochs 1 --dropout 0.1"
#define GPT \
    "wick-gpt --layers 1 --width 16 --heads 2 --context 8 --batch-size 2 --steps 3 --evaluate-every 3 --data text"

TEST(a_gpu_run_resumes_exactly_and_its_checkpoint_predicts_on_either_device) {
    write_trees("trees.csv", 100, false);
    accuracy_of(run(TREES " --device cuda --checkpoint whole.h5"));
    accuracy_of(run(TREES " --device cuda --checkpoint cut.h5 --stop-after 4"));
    accuracy_of(run(TREES " --device cuda --checkpoint cut.h5 --resume"));
    assert_same_checkpoint("cut.h5", "whole.h5");
    const char *labels = expect(run("wick-classify --checkpoint cut.h5 --predict trees.csv"), 0, "").out;
    ck_assert_str_eq(run("wick-classify --checkpoint cut.h5 --predict trees.csv --device cuda:1").out, labels);
}

TEST(a_cpu_run_goes_on_on_a_gpu) {
    write_trees("trees.csv", 100, false);
    double on_cpu = accuracy_of(run(TREES));
    accuracy_of(run(TREES " --checkpoint a.h5 --stop-after 4"));
    ck_assert_double_eq(accuracy_of(run(TREES " --checkpoint a.h5 --resume --device cuda")), on_cpu);
}

TEST(a_gpt_gives_the_cpus_sample_and_loss) {
    write_text("text", "the wick is short, and the night is long, and the wax runs");
    const char *on_cpu = expect(run(GPT " --sample 4"), 0, "").out;
    ck_assert_str_eq(expect(run(GPT " --sample 4 --device cuda"), 0, "").out, on_cpu);
    setenv("WICK_PROFILE", "1", 1);
    expect(run(GPT " --sample 1 --device cuda --precision bf16 --tf32"), 0, "\nlinear_backward ");
}
