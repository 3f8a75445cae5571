/* wick-classify's command line, its data, and its predictions. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/examples/program.h"

#define TREES "wick-classify --data trees.csv --label species"

TEST(help_goes_to_standard_output) {
    outcome result = expect(run("wick-classify --help"), 0, "");
    ck_assert(strstr(result.out, "--checkpoint-every STEPS") && !result.err[0]);
}

static const struct {
    const char *flags;
    int status;
    const char *words;
} REFUSALS[] = {
    {"--epoch 3", 2, "unknown flag '--epoch'"},
    {"trees.csv", 2, "'trees.csv' is not a flag"},
    {"--epochs", 2, "--epochs needs a value"},
    {"--checkpoint --resume", 2, "--checkpoint needs a value"},
    {"--epochs 2.5", 2, "--epochs takes a whole number"},
    {"--seed=-1", 2, "--seed takes a whole number"},
    {"--batch-size 1", 2, "from 2"},
    {"--lr nan", 2, "--lr takes a number above 0"},
    {"--model vgg", 2, "no model 'vgg'"},
    {"--model resnet --data trees.csv --label species", 2, "takes images"},
    {"--device tpu", 2, "cpu or cuda"},
    {"--resume", 2, "--resume needs --checkpoint"},
    {"--predict trees.csv", 2, "--predict needs --checkpoint"},
    {"--data trees.csv", 2, "--label COLUMN"},
    {"--label species", 2, "--data FILE"},
    {"--data trees.csv --label species --metrics ./trees.csv", 2, "would overwrite 'trees.csv'"},
    {"--device cuda:9", 1, "cuda:9"},
    {"--data absent", 1, "'absent': no such file"},
    {"--data absent.csv --label species", 1, "'absent.csv': No such file"},
    {"--data .", 1, "'train-images-idx3-ubyte' is missing"},
    {"--data trees.csv --label kind", 1, "no column 'kind'"},
    {"--data trees.csv --label species --ignore id", 1, "no column 'id'"},
    {"--data trees.csv --label height --ignore girth --ignore planted", 1, "no column of numbers"},
    {"--data trees.csv --label species --holdout 0.999", 1, "at least 2 samples"},
    {"--data trees.csv --label species --checkpoint absent/a.h5", 1, "absent/a.h5"},
    {"--checkpoint absent.h5 --predict trees.csv", 1, "'absent.h5'"},
};

TEST_EACH(a_refusal_names_its_cause, COUNT_OF(REFUSALS)) {
    write_trees("trees.csv", 60, false);
    outcome result = expect(run("wick-classify %s", REFUSALS[_i].flags), REFUSALS[_i].status, REFUSALS[_i].words);
    ck_assert_str_eq(result.out, "");
}

TEST(a_table_trains_and_its_checkpoint_alone_labels_new_rows) {
    write_trees("trees.csv", 150, false);
    ck_assert_double_eq(accuracy_of(run(TREES " --checkpoint trees.h5 --sync-bn")), 1);
    unlink("trees.csv");
    write_text("new.csv", "New trees\nID;PLANTED;Height;girth\na;1900000035;11,5;12\nb;1900000004;21,5;20\n"
                          "c;1900000004;11,5;20\n");
    outcome result = expect(run("wick-classify --checkpoint trees.h5 --predict new.csv"), 0, "");
    ck_assert_str_eq(result.out, "species\nérable\n'=ash\noak\n");

    write_text("new.csv", "planted,height,girth\n1900000004,11,20\n1900000004,,20\n");
    result = expect(run("wick-classify --checkpoint trees.h5 --predict new.csv"), 1, "row 3, column 2 ('height')");
    ck_assert_str_eq(result.out, "");
    write_text("new.csv", "planted,height\n1900000004,11\n");
    expect(run("wick-classify --checkpoint trees.h5 --predict new.csv"), 1, "no column 'girth'");
    write_text("new.csv", "planted,height,girth\n1900000004,1e300,20\n");
    expect(run("wick-classify --checkpoint trees.h5 --predict new.csv"), 1, "sample 1 gets no finite score");
}

TEST(a_european_table_trains_to_the_same_losses) {
    write_trees("trees.csv", 90, false);
    accuracy_of(run(TREES " --model tiny --metrics clean.jsonl"));
    write_trees("trees.csv", 90, true);
    accuracy_of(run(TREES " --model tiny --metrics european.jsonl"));
    ck_assert(strcmp(read_file("european.jsonl", NULL), read_file("clean.jsonl", NULL)) == 0);
}

TEST(a_last_batch_of_one_row_does_not_stop_batch_norm) {
    write_trees("trees.csv", 41, false);
    accuracy_of(expect(run(TREES " --model tiny --batch-size 16"), 0, "on 33 samples"));
}

TEST(columns_left_out_and_doubtful_labels_are_mentioned) {
    write_text("trees.csv", ",x,note,species\n0,1,a,oak\n1,2,b,Oak\n2,3,c,ash\n3,4,5 m up,ash\n4,1,d,oak\n");
    outcome result = expect(run(TREES " --model tiny"), 0, "with 1 inputs");
    expect(result, 0, "column 1 (''): it has no name");
    expect(result, 0, "column 3 ('note'): it holds text");
    expect(result, 0, "only one row has the label 'Oak'");
    expect(result, 0, "'Oak' and 'oak' count as two");
    write_text("trees.csv", "x,mass,species\n1,5 kg,oak\n2,6 kg,oak\n3,heavy,ash\n4,7 kg,ash\n");
    expect(expect(run(TREES), 1, "row 2, column 2 ('mass'): '5 kg' is not a number"), 1, "--ignore");
    accuracy_of(run(TREES " --model tiny --ignore Mass"));
}

/* An image's class is which of its four rows is bright. */
static void write_images(const char *images_path, const char *labels_path, int64_t count) {
    wk_tensor *labels = wk_randint(0, 4, WK_INTS(count), WK_I64, WK_CPU, NULL);
    wk_tensor *bright = wk_unsqueeze(wk_index_select(wk_eye(4, 4, WK_F32, WK_CPU), 0, labels), 2);
    wk_tensor *pixels =
        wk_add(wk_mul_scalar(bright, 200), wk_randint(0, 50, WK_INTS(count, 4, 5), WK_F32, WK_CPU, NULL));
    write_idx(images_path, wk_contiguous(wk_to_dtype(pixels, WK_U8)));
    write_idx(labels_path, wk_to_dtype(labels, WK_U8));
}

TEST(a_folder_of_idx_files_gives_the_sizes_and_can_be_labelled) {
    write_images("train-images-idx3-ubyte", "train-labels-idx1-ubyte", 100);
    write_images("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", 9);
    outcome trained = run("wick-classify --data . --model tiny --checkpoint a.h5 --predict t10k-images-idx3-ubyte");
    ck_assert_double_eq(accuracy_of(expect(trained, 0, "20 inputs and 4 classes")), 1);
    outcome alone = expect(run("wick-classify --checkpoint a.h5 --predict t10k-images-idx3-ubyte"), 0, "");
    ck_assert(strncmp(trained.out, alone.out, strlen(alone.out)) == 0);
    wk_table *table = wk_table_read("stdout", NULL);
    assert_equal(wk_view(wk_table_numbers(table, wk_table_columns(table), WK_F32), WK_INTS(-1)),
                 wk_to_dtype(wk_read_idx("t10k-labels-idx1-ubyte"), WK_F32));
    wk_table_free(table);

    expect(run("wick-classify --checkpoint a.h5 --predict t10k-labels-idx1-ubyte"), 1, "training images have 20");
    ck_assert_int_eq(truncate("t10k-images-idx3-ubyte", 100), 0);
    expect(run("wick-classify --data ."), 1, "t10k-images-idx3-ubyte' is cut off");
}

TEST(a_resnet_takes_the_images_shape_and_its_checkpoint_labels_new_ones) {
    write_images("train-images-idx3-ubyte", "train-labels-idx1-ubyte", 64);
    write_images("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", 9);
    outcome trained = run("wick-classify --data . --model resnet --dropout 0.1 --checkpoint a.h5 --curves a.svg "
                          "--predict t10k-images-idx3-ubyte");
    ck_assert_double_eq(accuracy_of(trained), 1);
    ck_assert_ptr_nonnull(strstr(read_file("a.svg", NULL), "</svg>"));
    outcome alone = expect(run("wick-classify --checkpoint a.h5 --predict t10k-images-idx3-ubyte"), 0, "");
    ck_assert(strncmp(trained.out, alone.out, strlen(alone.out)) == 0);

    write_idx("turned", wk_zeros(WK_INTS(2, 5, 4), WK_U8, WK_CPU));
    expect(run("wick-classify --checkpoint a.h5 --predict turned"), 1, "5 rows, but the training images have 4");
    write_idx("colours", wk_zeros(WK_INTS(2, 8, 8, 3), WK_U8, WK_CPU));
    expect(run("wick-classify --checkpoint a.h5 --predict colours"), 1, "channels last");
}
