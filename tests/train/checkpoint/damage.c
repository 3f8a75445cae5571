/* A damaged checkpoint gives an error and leaves the state alone, or gives the right values. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/train/checkpoint/files.h"

/* Returns whether the load was refused. */
static bool check_load(const char *path, const char *damage, size_t place) {
    wk_scope scope = wk_scope_begin();
    sample run;
    sample_init(&run, 0);
    wk_status status = wk_checkpoint_load(run.state, path, NULL);
    wk_error_clear();
    ck_assert_msg(sample_holds(&run, status ? 0 : 3), "wrong values, with status %d, after %s %zu", status, damage,
                  place);
    ck_assert_msg(status != WK_ERROR_MEMORY && status != WK_ERROR_IO, "status %d after %s %zu", status, damage, place);
    wk_state_free(run.state);
    wk_scope_end(scope, NULL);
    return status != WK_OK;
}

/* One bit of each byte; all eight with WICK_TEST_EVERY_BIT=1. */
TEST_EACH(a_bit_flipped_in_each_byte_never_loads_a_wrong_value, FORMAT_COUNT) {
    const char *path = run_path(_i, "");
    save_sample(path, 3, NULL);
    file_bytes bytes = read_file(path);
    int descriptor = open(path, O_WRONLY);
    size_t bits = getenv("WICK_TEST_EVERY_BIT") ? 8 : 1;
    size_t refused = 0;
    for (size_t i = 0; i < bytes.size * bits; i++) {
        off_t place = (off_t)(i / bits);
        unsigned char flipped = bytes.data[place] ^ (1U << i % 8);
        ck_assert_int_eq(pwrite(descriptor, &flipped, 1, place), 1);
        refused += check_load(path, "a flip in byte", (size_t)place);
        ck_assert_int_eq(pwrite(descriptor, &bytes.data[place], 1, place), 1);
    }
    close(descriptor);
    ck_assert_uint_gt(refused, bytes.size * bits * 9 / 10);
}

TEST_EACH(a_file_that_is_cut_off_anywhere_is_refused, FORMAT_COUNT) {
    const char *path = run_path(_i, "");
    save_sample(path, 3, NULL);
    size_t size = read_file(path).size;
    ck_assert_int_eq(truncate(path, (off_t)size - 1), 0);
    wk_checkpoint_open(path, NULL);
    assert_error(WK_ERROR_FORMAT, path, "cut off");
    while (size-- > 0) {
        ck_assert_int_eq(truncate(path, (off_t)size), 0);
        ck_assert(check_load(path, "a cut at", size));
    }
}

TEST_EACH(a_changed_value_is_named_by_load_and_by_verify, FORMAT_COUNT) {
    const char *path = run_path(_i, "");
    save_sample(path, 3, NULL);
    file_bytes bytes = read_file(path);
    find_bytes(bytes, (float[]){3, -1.5F}, 2 * sizeof(float))[1] = 0x55;
    write_file(path, bytes.data, bytes.size);
    ck_assert(check_load(path, "a changed byte", 0));
    wk_checkpoint *file = wk_checkpoint_open(path, NULL);
    assert_ok();
    wk_checkpoint_verify(file);
    assert_error(WK_ERROR_FORMAT, "damaged", "'model/0.weight'", "checksum");
    wk_checkpoint_close(file);
}

/* Fletcher-32 of zeros is zero, so this is caught only if the layout is right. */
TEST_EACH(a_sector_of_zeros_never_loads, FORMAT_COUNT) {
    enum { SECTOR = 512, STRIDE = 16 };
    const char *path = run_path(_i, "");
    save_sample(path, 3, NULL);
    file_bytes bytes = read_file(path);
    for (size_t place = 0; place < bytes.size; place += STRIDE) {
        unsigned char kept[SECTOR];
        size_t count = bytes.size - place < SECTOR ? bytes.size - place : SECTOR;
        memcpy(kept, bytes.data + place, count);
        memset(bytes.data + place, 0, count);
        write_file(path, bytes.data, bytes.size);
        check_load(path, "zeros at", place);
        memcpy(bytes.data + place, kept, count);
    }
}

TEST_EACH(damage_in_the_last_piece_leaves_the_first_unwritten, FORMAT_COUNT) {
    const char *path = run_path(_i, "");
    wk_tensor *values = wk_arange(0, 1000000, 1, WK_F32, WK_CPU);
    save_tensor(path, values);
    file_bytes bytes = read_file(path);
    find_bytes(bytes, (float[]){999998, 999999}, 2 * sizeof(float))[0] ^= 1;
    write_file(path, bytes.data, bytes.size);
    wk_tensor *loaded = wk_zeros_like(values);
    load_tensor(path, loaded, 0);
    assert_error(WK_ERROR_FORMAT, "checksum");
    assert_equal(loaded, wk_zeros_like(values));
}
