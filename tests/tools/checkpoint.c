/* wick-checkpoint, run as a user runs it. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/train/checkpoint/files.h"

static const char *output, *errors;

static int run(const char *arguments) {
    char command[8192];
    snprintf(command, sizeof command, "'%s/bin/wick-checkpoint' >out 2>err %s", WICK_BINARY_DIR, arguments);
    int status = system(command);
    ck_assert(WIFEXITED(status));
    output = (const char *)read_file("out").data;
    errors = (const char *)read_file("err").data;
    return WEXITSTATUS(status);
}

#define assert_run(arguments, status, expected_output) \
    do { \
        ck_assert_msg(run(arguments) == (status), "%s", errors); \
        ck_assert_str_eq(output, expected_output); \
        ck_assert_str_eq(errors, ""); \
    } while (0)

static void assert_refused(const char *arguments, int status, const char *cause) {
    ck_assert_int_eq(run(arguments), status);
    ck_assert_msg(strstr(errors, cause), "no \"%s\" in: %s", cause, errors);
    ck_assert_str_eq(output, "");
}

TEST(list_shows_each_entry_with_its_shape_or_value) {
    save_sample("run.h5", 1, NULL);
    assert_run("list run.h5", 0,
               "run.h5: HDF5, format_version 1, 6 entries\n"
               "model/0.weight               float32   [2, 3]\n"
               "model/1.num_batches_tracked  int64     101\n"
               "model/mask                   bool      [3]\n"
               "note                         text      \"setosa\\nversicolor\"\n"
               "optimizer/groups/0/lr        float64   0.1\n"
               "step                         int64     1\n");
}

TEST(a_name_cannot_send_control_characters_to_the_terminal) {
    wk_state *state = wk_state_new();
    wk_state_add_text(state, NULL, "\033[2J", "\a");
    wk_checkpoint_save(state, "odd.h5", NULL);
    wk_state_free(state);
    assert_run("list odd.h5", 0, "odd.h5: HDF5, format_version 1, 1 entry\n\\x1b[2J  text      \"\\x07\"\n");
}

TEST(verify_passes_a_whole_file_and_names_the_damage_in_another) {
    save_sample("run.h5", 3, NULL);
    assert_run("verify run.h5", 0, "run.h5: ok, 6 entries\n");
    file_bytes bytes = read_file("run.h5");
    find_bytes(bytes, (float[]){3, -1.5F}, 2 * sizeof(float))[0] ^= 1;
    write_file("bad.h5", bytes.data, bytes.size);
    assert_refused("verify bad.h5", 1, "'model/0.weight' at [0, 0] do not match their checksum");
    assert_refused("convert bad.h5 new.h5", 1, "damaged");
    ck_assert_ptr_null(strstr(folder_listing("."), "new.h5"));

    /* One line, and nothing from HDF5, not even when the program exits. */
    bytes = read_file("run.h5");
    find_bytes(bytes, "setosa", 6)[0] ^= 1;
    write_file("bad.h5", bytes.data, bytes.size);
    assert_refused("verify bad.h5", 1, "a header does not match its checksum");
    ck_assert_str_eq(strchr(errors, '\n'), "\n");

    static const char bare[] = "\x35\0\0\0\0\0\0\0{\"t\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]}}";
    write_file("bare", bare, sizeof bare);
    assert_run("verify bare", 0, "bare: ok, 1 entry, of which 1 could be read but carry no checksum\n");
}

TEST(diff_names_each_difference) {
    save_sample("a.h5", 1, NULL);
    save_sample("b.safetensors", 3, NULL);
    assert_run("diff a.h5 b.safetensors --prefix model/", 1,
               "model/0.weight: 1 of 6 values differ, by at most 2\n"
               "model/1.num_batches_tracked: 101 against 103\n"
               "different in 2 of 3 entries\n");
    save_sample("b.h5", 2, NULL);
    assert_run("diff a.h5 b.h5 --prefix note", 1,
               "note: \"setosa\\nversicolor\" against \"größe\"\ndifferent in 1 of 1 entry\n");
    save_tensor("c.h5", F32(NAN, 0));
    save_tensor("d.h5", F64(NAN, 0));
    assert_run("diff c.h5 c.h5", 0, "identical: 1 entry\n");
    assert_run("diff c.h5 d.h5", 1, "t: float32 [2] against float64 [2]\ndifferent in 1 of 1 entry\n");
    ck_assert_int_eq(run("diff a.h5 c.h5"), 1);
    ck_assert_ptr_nonnull(strstr(output, "step: only in a.h5\nt: only in c.h5\ndifferent in 7 of 7"));
}

TEST(convert_there_and_back_gives_the_same_file) {
    save_sample("run.h5", 3, NULL);
    assert_run("convert run.h5 run.safetensors", 0, "run.safetensors: safetensors, 6 entries\n");
    assert_run("convert run.safetensors back.h5", 0, "back.h5: HDF5, 6 entries\n");
    assert_run("diff run.h5 run.safetensors", 0, "identical: 6 entries\n");
    file_bytes first = read_file("run.h5");
    ck_assert_uint_eq(read_file("back.h5").size, first.size);
    ck_assert_mem_eq(read_file("back.h5").data, first.data, first.size);

    assert_run("convert --prefix model/ --rename '' --format safetensors run.h5 bare", 0,
               "bare: safetensors, 3 entries\n");
    wk_state *state = wk_checkpoint_read("bare", NULL);
    assert_values(wk_state_get_tensor(state, "1.num_batches_tracked"), 103);
    wk_state_free(state);
}

TEST(mistakes_get_a_message_and_the_right_exit_status) {
    save_tensor("run.h5", wk_ones(WK_INTS(1 << 20), WK_F32, WK_CPU));
    assert_refused("", 2, "Usage");
    assert_refused("show run.h5", 2, "unknown command 'show'");
    assert_refused("list", 2, "one file");
    assert_refused("diff run.h5", 2, "two files");
    assert_refused("list run.h5 --fast", 2, "unknown option '--fast'");
    assert_refused("list run.h5 --prefix", 2, "a value must follow '--prefix'");
    assert_refused("list run.h5 --memory-limit 1x", 2, "'1x'");
    assert_refused("list run.h5 --format hdf5", 2, "--format");
    assert_refused("convert run.h5 out.pt --format pickle", 2, "'pickle'");
    assert_refused("list absent.h5", 1, "wick-checkpoint: cannot open 'absent.h5'");
    assert_refused("diff run.h5 absent.h5", 1, "'absent.h5'");
    assert_refused("convert run.h5 new.h5 --prefix modle/", 1, "starts with 'modle/'");
    assert_refused("convert run.h5 new.h5 --memory-limit 2", 1, "memory limit");
    assert_refused("convert run.h5 ./run.h5", 1, "its own source");
    assert_refused("list run.h5 >/dev/full", 1, "cannot write the output");
    ck_assert(run("--help") == 0 && strstr(output, "convert FILE FILE"));
}
