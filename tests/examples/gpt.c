/* wick-gpt: its command line, training, resuming, sampling and fine-tuning. */
#include <stdlib.h>
#include <string.h>

#include "tests/examples/program.h"

#define SIZES " --layers 1 --width 32 --heads 2 --context 16"
#define RHYME "wick-gpt --data rhyme.txt --batch-size 8" SIZES

static void write_rhyme(void) {
    enum { REPEATS = 40 };
    FILE *file = fopen("rhyme.txt", "w");
    ck_assert_ptr_nonnull(file);
    for (int i = 0; i < REPEATS; i++) {
        fputs("a wick burns down\n", file);
    }
    fclose(file);
}

/* Ids that count up, again and again, to `period`. */
static void write_ids(const char *path, int64_t period) {
    wk_tensor *once = wk_arange(0, (double)period, 1, WK_I64, WK_CPU);
    wk_tensor *ids = wk_reshape(wk_expand(once, WK_INTS(30, period)), WK_INTS(-1));
    char dict[96];
    snprintf(dict, sizeof dict, "{'descr': '<i8', 'fortran_order': False, 'shape': (%d,)}", (int)wk_numel(ids));
    write_npy(path, dict, wk_data_ptr(ids), (size_t)wk_numel(ids) * sizeof(int64_t));
}

static double loss_of(outcome result) {
    const char *line = strstr(expect(result, 0, "").out, "val_loss=");
    ck_assert_ptr_nonnull(line);
    return strtod(line + strlen("val_loss="), NULL);
}

static const struct {
    const char *flags;
    int status;
    const char *words;
} REFUSALS[] = {
    {"--step 3", 2, "unknown flag '--step'"},
    {"--temperature -1", 2, "at least 0"},
    {"--dropout 1", 2, "below 1"},
    {"--precision f16", 2, "f32 or bf16"},
    {"--sample-only", 2, "--sample-only needs"},
    {"--pretrained a.safetensors", 2, "needs --data"},
    {"--pretrained a.safetensors --data rhyme.txt --width 8", 2, "brings its own"},
    {"--data rhyme.txt --curves rhyme.txt", 2, "would overwrite 'rhyme.txt'"},
    {"--data rhyme.txt --export ./rhyme.txt", 2, "would overwrite 'rhyme.txt'"},
    {"--data rhyme.txt --checkpoint a --export a", 2, "would overwrite 'a'"},
    {"--data rhyme.txt --checkpoint a --export ./a", 2, "would overwrite './a'"},
    {"--data rhyme.txt --export absent/a", 2, "cannot write 'absent/a'"},
    {"--data rhyme.txt --export .", 2, "not a regular file"},
    {"--data absent.txt", 1, "'absent.txt'"},
    {"--data rhyme.txt --context 1000", 1, "720"},
    {"--data rhyme.txt --width 30", 1, "does not divide into 4 heads"},
    {"--data rhyme.txt --vocabulary 300", 1, "would be read as bytes"},
    {"--data ids.npy --vocabulary 300 --prompt hello", 1, "'hello' is none"},
    {"--data ids.npy --vocabulary 300 --prompt 1,300", 1, "'300' is none"},
    {"--data ids.npy --vocabulary 5" SIZES, 1, "out of range"},
    {"--pretrained absent.safetensors --sample-only", 1, "'absent.safetensors'"},
};

TEST_EACH(a_refusal_names_its_cause, COUNT_OF(REFUSALS)) {
    write_rhyme();
    write_ids("ids.npy", 11);
    outcome result = expect(run("wick-gpt %s", REFUSALS[_i].flags), REFUSALS[_i].status, REFUSALS[_i].words);
    ck_assert_str_eq(result.out, "");
}

TEST(help_lists_the_programs_own_flags_and_the_common_ones) {
    const char *out = expect(run("wick-gpt --help"), 0, "").out;
    ck_assert(strstr(out, "--temperature T") && strstr(out, "--tensorboard FOLDER"));
}

TEST(it_learns_a_rhyme_and_its_checkpoint_alone_recites_it) {
    write_rhyme();
    outcome trained = run(RHYME " --steps 100 --lr 0.01 --checkpoint a.h5 --prompt wi --sample 31 --temperature 0");
    ck_assert_double_lt(loss_of(trained), 0.2);
    const char *recited = "wick burns down\na wick burns down\n";
    ck_assert_ptr_eq(strstr(trained.out, recited), trained.out);
    ck_assert_str_eq(run("wick-gpt --checkpoint a.h5 --sample-only --prompt wi --sample 31 --top-k 1").out, recited);
}

TEST(a_sample_depends_on_the_seed_alone) {
    write_rhyme();
    loss_of(run(RHYME " --steps 1 --checkpoint a.h5 --sample 0"));
    const char *first = run("wick-gpt --checkpoint a.h5 --sample-only --sample 20 --threads 1").out;
    ck_assert_str_eq(run("wick-gpt --checkpoint a.h5 --sample-only --sample 20 --threads 2").out, first);
    ck_assert_str_ne(run("wick-gpt --checkpoint a.h5 --sample-only --sample 20 --seed 1").out, first);
}

TEST(a_resumed_run_with_dropout_ends_with_the_same_bits) {
#define RUN RHYME " --steps 12 --dropout 0.2 --accumulate 2 --sample 0"
    write_rhyme();
    loss_of(run(RUN " --checkpoint whole.h5 --metrics whole.jsonl --evaluate-every 4"));
    loss_of(run(RUN " --checkpoint cut.h5 --metrics cut.jsonl --evaluate-every 4 --stop-after 5"));
    expect(run(RUN " --checkpoint cut.h5 --resume --heads 4"), 1, "gpt/heads");
    expect(run(RUN " --checkpoint cut.h5 --resume --dropout 0.1"), 1, "--dropout");
    loss_of(run(RUN " --checkpoint cut.h5 --metrics cut.jsonl --evaluate-every 4 --resume"));
    assert_same_checkpoint("cut.h5", "whole.h5");
    ck_assert(strcmp(read_file("cut.jsonl", NULL), read_file("whole.jsonl", NULL)) == 0);
}

TEST(exported_weights_are_fine_tuned_on_other_ids) {
    write_ids("eleven.npy", 11);
    write_ids("five.npy", 5);
    loss_of(run("wick-gpt --data eleven.npy --vocabulary 12 --steps 60 --lr 0.01 --export base.safetensors" SIZES));
    wk_state *published = wk_checkpoint_read("base.safetensors", NULL);
    assert_shape(wk_state_get_tensor(published, "h.0.mlp.c_fc.weight"), 32, 128);
    wk_state *bare = wk_state_new();
    for (size_t i = 0; i < wk_state_len(published); i++) {
        const char *name = wk_state_name(published, i);
        if (wk_state_kind_of(published, i) != WK_STATE_TEXT) {
            wk_state_add_tensor(bare, NULL, name, wk_state_get_tensor(published, name));
        }
    }
    wk_checkpoint_save(bare, "bare.safetensors", NULL);
    wk_state_free(bare);
    wk_state_free(published);
    expect(run("wick-gpt --pretrained bare.safetensors --sample-only"), 1, "give --heads");

#define BASE "wick-gpt --pretrained base.safetensors --prompt 2,3 --sample 4 --temperature 0"
    ck_assert_str_eq(run(BASE " --sample-only").out, "2 3 4 5 6 7\n");
    expect(run(BASE " --data five.npy --context 17"), 1, "has 16 positions");
    outcome tuned = run(BASE " --data five.npy --context 8 --steps 40 --lr 0.01");
    ck_assert_double_lt(loss_of(tuned), 0.2);
    ck_assert_ptr_eq(strstr(tuned.out, "2 3 4 0 1 2\n"), tuned.out);
}

TEST(an_export_keeps_heads_that_are_not_64_wide) {
#define SAMPLE " --sample 60 --prompt wick --temperature 2"
    write_rhyme();
    loss_of(run(RHYME " --width 64 --heads 8 --steps 20 --checkpoint a.h5 --export a.safetensors --sample 0"));
    const char *sample = expect(run("wick-gpt --checkpoint a.h5 --sample-only" SAMPLE), 0, "").out;
    ck_assert_str_eq(run("wick-gpt --pretrained a.safetensors --sample-only" SAMPLE).out, sample);
    ck_assert_str_ne(run("wick-gpt --pretrained a.safetensors --sample-only --heads 1" SAMPLE).out, sample);
}

TEST(with_no_data_it_trains_on_the_projects_sources_and_can_print_a_summary_and_a_profile) {
    setenv("WICK_PROFILE", "1", 1);
    outcome result = run("wick-gpt --steps 2 --batch-size 2 --sample 3 --summary --precision bf16" SIZES);
    ck_assert_double_eq_tol(loss_of(result), 5.5, 0.2); /* hardly better than a guess among 256 */
    expect(result, 0, "Linear(in_features=32, out_features=96");
    expect(result, 0, "\nlayer_norm_backward ");
}
