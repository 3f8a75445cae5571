/* IDX, .npy and token files, gzipped or not. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#if WICK_WITH_ZLIB
#include <zlib.h>
#endif

#include "tests/train/data/files.h"

static const char IMAGES[] = "\0\0\x08\x03"
                             "\0\0\0\3\0\0\0\1\0\0\0\2"
                             "\1\2\3\4\5\xFF";

TEST(idx_gives_images_and_labels) {
    WRITE_LITERAL("images", IMAGES);
    wk_tensor *images = wk_read_idx("images");
    ck_assert_int_eq(wk_dtype_of(images), WK_U8);
    assert_shape(images, 3, 1, 2);
    assert_values(images, 1, 2, 3, 4, 5, 255);
    wk_dataset *data = wk_idx_dataset("images", WRITE_LITERAL("labels", "\0\0\x08\1\0\0\0\3\7\x08\x09"));
    wk_batch batch = wk_dataset_batch(wk_dataset_subset(data, I64(2, 0)), 0, 2);
    assert_values(batch.inputs, 5, 255, 1, 2);
    assert_values(batch.targets, 9, 7);
    wk_idx_dataset("images", WRITE_LITERAL("few", "\0\0\x08\1\0\0\0\1\7"));
    assert_error(WK_ERROR_SHAPE, "'images'", "[3, 1, 2]", "'few'", "[1]");
}

TEST(idx_reads_each_big_endian_type) {
    assert_equal(wk_read_idx(WRITE_LITERAL("a", "\0\0\x09\1\0\0\0\1\xFE")), I64(-2));
    assert_equal(wk_read_idx(WRITE_LITERAL("a", "\0\0\x0B\1\0\0\0\1\xFE\xFF")), I64(-257));
    assert_equal(wk_read_idx(WRITE_LITERAL("a", "\0\0\x0C\1\0\0\0\1\0\1\0\2")), I64(65538));
    assert_equal(wk_read_idx(WRITE_LITERAL("a", "\0\0\x0D\1\0\0\0\1\xBF\xC0\0\0")), F32(-1.5));
    assert_equal(wk_read_idx(WRITE_LITERAL("a", "\0\0\x0E\1\0\0\0\1\x40\x04\0\0\0\0\0\0")), F64(2.5));
}

TEST(a_bad_idx_file_gets_its_cause_named) {
    wk_idx_dataset("absent", NULL);
    assert_error(WK_ERROR_NOT_FOUND, "idx_dataset()", "'absent'", "No such file");
    wk_read_idx(".");
    assert_error(WK_ERROR_IO, "directory");
    wk_read_idx(write_text("a", "<html>Not found</html>"));
    assert_error(WK_ERROR_FORMAT, "not an IDX file");
    wk_read_idx(write_bytes("a", IMAGES, sizeof IMAGES));
    assert_error(WK_ERROR_FORMAT, "too long", "22 bytes", "has 23");
    wk_read_idx(WRITE_LITERAL("a", "\0\0\x08\3\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"));
    assert_error(WK_ERROR_FORMAT, "no array can have");
    wk_read_idx(WRITE_LITERAL("a", "\0\0\x08\x09"));
    assert_error(WK_ERROR_FORMAT, "9 dimensions");
}

static void assert_any_cut_is_named(const char *path, wk_tensor *(*read)(const char *)) {
    size_t size;
    const char *bytes = read_file(path, &size);
    for (size_t cut = 0; cut < size; cut++) {
        ck_assert(!read(write_bytes("part", bytes, cut)));
        assert_error(WK_ERROR_FORMAT, "'part'", cut ? "cut off" : "empty");
    }
}

TEST(a_file_cut_at_any_byte_is_called_cut_off) {
    assert_any_cut_is_named(WRITE_LITERAL("images", IMAGES), wk_read_idx);
    assert_any_cut_is_named(write_npy("a", "{'descr': '|u1', 'fortran_order': False, 'shape': (2,)}", "ab", 2),
                            wk_read_npy);
}

TEST(a_pipe_is_read_like_a_file) {
    int ends[2];
    char path[32];
    ck_assert(pipe(ends) == 0 && write(ends[1], IMAGES, sizeof IMAGES - 1) > 0 && close(ends[1]) == 0);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    assert_values(wk_dataset_batch(wk_idx_dataset(path, NULL), 1, 3).inputs, 3, 4, 5, 255);
    close(ends[0]);
}

#if WICK_WITH_ZLIB

static const char *append_gzip(const char *path, const void *bytes, size_t size) {
    gzFile file = gzopen(path, "ab");
    ck_assert(gzwrite(file, bytes, (unsigned)size) == (int)size && gzclose(file) == Z_OK);
    return path;
}

TEST(gzip_is_known_by_content_and_may_have_several_members) {
    wk_tensor *noise = wk_randint(0, 256, WK_INTS(300, 1000), WK_U8, WK_CPU, NULL);
    wk_tensor *stored = wk_cat(WK_TENSORS(noise, wk_zeros(WK_INTS(9000, 1000), WK_U8, WK_CPU)), 0);
    size_t size;
    const char *bytes = read_file(write_idx("plain", stored), &size);
    append_gzip("packed", bytes, size - 5);
    wk_tensor *read = wk_read_idx(append_gzip("packed", bytes + size - 5, 5));
    assert_shape(read, 9300, 1000);
    ck_assert(memcmp(wk_data_ptr(read), wk_data_ptr(stored), (size_t)wk_numel(stored)) == 0);
}

TEST(a_cut_or_damaged_gzip_file_is_named_as_such) {
    assert_any_cut_is_named(append_gzip("a.gz", IMAGES, sizeof IMAGES - 1), wk_read_idx);
    size_t size;
    char *bytes = read_file("a.gz", &size);
    bytes[size - 6] ^= 1;
    wk_read_idx(write_bytes("a.gz", bytes, size));
    assert_error(WK_ERROR_FORMAT, "damaged gzip", "data check");
}

TEST(text_and_tables_may_be_gzipped) {
    assert_values(wk_dataset_batch(wk_token_dataset(append_gzip("a.gz", "abc", 3), 2, NULL), 0, 1).targets, 'b', 'c');
    wk_table *table = wk_table_read(append_gzip("a.csv.gz", "a,b\n1,2\n", 8), NULL);
    assert_values(wk_table_numbers(table, wk_table_columns(table), WK_F32), 1, 2);
    wk_table_free(table);
}

#else

TEST(gzip_names_its_switch) {
    wk_read_idx(WRITE_LITERAL("a.gz", "\x1F\x8B\x08\0"));
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_ZLIB");
}

#endif

static const struct {
    const char *type, *little_endian;
    wk_dtype dtype;
    double value;
} NPY_TYPES[] = {
    {"b1", "\2", WK_BOOL, 1},
    {"u1", "\xFE", WK_U8, 254},
    {"i1", "\xFE", WK_I64, -2},
    {"u2", "\xFE\xFF", WK_I64, 65534},
    {"i2", "\xFE\xFF", WK_I64, -2},
    {"u4", "\xFE\xFF\xFF\xFF", WK_I64, 4294967294.0},
    {"i4", "\xFE\xFF\xFF\xFF", WK_I64, -2},
    {"u8", "\1\0\0\0\1\0\0\0", WK_I64, 4294967297.0},
    {"i8", "\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF", WK_I64, -2},
    {"f2", "\0\xBE", WK_F32, -1.5},
    {"f4", "\0\0\xC0\xBF", WK_F32, -1.5},
    {"f8", "\0\0\0\0\0\0\xF8\xBF", WK_F64, -1.5},
};

/* The array is [[0, v, 0], [0, 0, v]]. */
TEST_EACH(npy_loads_each_type_in_either_order_and_byte_order, 4 * COUNT_OF(NPY_TYPES)) {
    bool big_endian = _i & 1;
    bool fortran = _i & 2;
    size_t size = (size_t)(NPY_TYPES[_i / 4].type[1] - '0');
    char data[6 * 8] = {0};
    for (size_t byte = 0; byte < size; byte++) {
        char stored = NPY_TYPES[_i / 4].little_endian[big_endian ? size - 1 - byte : byte];
        data[(fortran ? 2 : 1) * size + byte] = data[5 * size + byte] = stored;
    }
    char dict[128];
    snprintf(dict, sizeof dict, "{'descr': '%c%s', 'fortran_order': %s, 'shape': (2, 3), }", big_endian ? '>' : '<',
             NPY_TYPES[_i / 4].type, fortran ? "True" : "False");
    double v = NPY_TYPES[_i / 4].value;
    wk_tensor *read = wk_read_npy(write_npy("a.npy", dict, data, 6 * size));
    ck_assert_int_eq(wk_dtype_of(read), NPY_TYPES[_i / 4].dtype);
    assert_equal(read, TENSOR(NPY_TYPES[_i / 4].dtype, WK_INTS(2, 3), 0, v, 0, 0, 0, v));
    assert_values(wk_dataset_batch(wk_npy_dataset("a.npy", NULL), 1, 2).inputs, 0, 0, v);
}

TEST(npy_reads_what_numpy_wrote) {
    wk_tensor *fortran = wk_read_npy(WICK_SOURCE_DIR "/tests/fuzz/seeds/npy/fortran-big-endian.npy"); /* version 2 */
    assert_equal(fortran, wk_view(wk_arange(0, 12, 1, WK_I64, WK_CPU), WK_INTS(2, 3, 2)));
    wk_tensor *scalar = wk_read_npy(WICK_SOURCE_DIR "/tests/fuzz/seeds/npy/float16-scalar.npy"); /* version 3 */
    ck_assert(wk_dim(scalar) == 0 && wk_item(scalar) == 1.5);
    const char *empty = "{\"shape\":(0L,3L),\"fortran_order\":True,\"descr\":\"f4\"}";
    assert_shape(wk_read_npy(write_npy("a.npy", empty, "", 0)), 0, 3);
}

static const char *const BAD_NPY[][2] = {
    {"{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", "type '|O'"},
    {"{'descr': '<c8', 'fortran_order': False, 'shape': (1,)}", "type '<c8'"},
    {"{'descr': [('x', '<f8')], 'fortran_order': False, 'shape': (1,)}", "records"},
    {"{'descr': '<f8', 'shape': (1,)}", "fortran_order"},
    {"{'descr': '<f8', 'fortran_order': False, 'shape': (-1,)}", "damaged"},
    {"{'descr': '<f8', 'fortran_order': False, 'shape': (99999999999999999999,)}", "damaged"},
    {"{'descr': '<f8', 'fortran_order': False, 'shape': (1,1,1,1,1,1,1,1,1)}", "8 dimensions"},
    {"{'descr': '<f8', 'fortran_order': False, 'shape': (1000000000000,)}", "cut off"},
};

TEST_EACH(a_bad_npy_header_gets_its_cause_named, COUNT_OF(BAD_NPY)) {
    ck_assert(!wk_read_npy(write_npy("a.npy", BAD_NPY[_i][0], "12345678", 8)));
    assert_error(WK_ERROR_FORMAT, "'a.npy'", BAD_NPY[_i][1]);
}

TEST(npy_refuses_archives_and_values_beyond_int64) {
    wk_read_npy(write_text("a.npz", "PK\3\4 and so on"));
    assert_error(WK_ERROR_FORMAT, ".npz");
    wk_read_npy(write_npy("a", "{'descr': '<u8', 'fortran_order': False, 'shape': ()}", "\0\0\0\0\0\0\0\x80", 8));
    assert_error(WK_ERROR_DTYPE, "too large for int64");
}

/* The file is a hole of 64 GiB, which takes no room, with one value at its end. */
TEST_EACH(a_file_larger_than_memory_is_read_in_pieces, 2) {
    const int64_t rows = (int64_t)1 << 32;
    char dict[128];
    snprintf(dict, sizeof dict, "{'descr': '<f4', 'fortran_order': %s, 'shape': (4294967296, 4)}",
             _i ? "True" : "False");
    size_t header_size;
    read_file(write_npy("huge.npy", dict, "", 0), &header_size);
    int file = open("huge.npy", O_WRONLY);
    ck_assert(pwrite(file, &(float){7}, 4, (off_t)header_size + 16 * rows - 4) == 4 && close(file) == 0);

    wk_memory_set_limit(WK_CPU, 4 << 20);
    wk_dataset *data = wk_npy_dataset("huge.npy", NULL);
    assert_values(wk_dataset_batch(data, rows - 1, rows).inputs, 0, 0, 0, 7);
    wk_loader_options options = {sizeof options, 8, true, false, 0, 2, 0, WK_CPU};
    wk_loader *loader = wk_loader_new(data, &options);
    wk_batch batch;
    ck_assert(wk_loader_next(loader, &batch));
    wk_loader_free(loader);
}

TEST_EACH(a_file_that_is_rewritten_under_a_dataset_is_an_error, 2) {
    const char *dict = _i ? "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 2)}"
                          : "{'descr': '|u1', 'fortran_order': False, 'shape': (2, 2)}";
    wk_dataset *data = wk_npy_dataset(write_npy("a.npy", dict, "abcd", 4), NULL);
    write_text("a.npy", "");
    ck_assert(!wk_dataset_batch(data, 0, 2).inputs);
    assert_error(WK_ERROR_IO, "'a.npy' was changed");
}

TEST(text_gives_windows_and_their_next_bytes) {
    wk_dataset *data = wk_token_dataset(write_text("a.txt", "abcdefg\xE9z"), 3, NULL);
    ck_assert_int_eq(wk_dataset_len(data), 2);
    wk_batch batch = wk_dataset_batch(data, 0, 2);
    assert_equal(batch.inputs, TENSOR(WK_I64, WK_INTS(2, 3), 'a', 'b', 'c', 'd', 'e', 'f'));
    assert_values(batch.targets, 'b', 'c', 'd', 'e', 'f', 'g');
    wk_token_options options = WK_TOKEN_DEFAULTS;
    options.stride = 1;
    data = wk_token_dataset("a.txt", 3, &options);
    ck_assert_int_eq(wk_dataset_len(data), 6);
    assert_values(wk_dataset_batch(data, 4, 6).targets, 'f', 'g', 0xE9, 'g', 0xE9, 'z');
    wk_token_dataset("a.txt", 9, NULL);
    assert_error(WK_ERROR_FORMAT, "9 tokens");
}

TEST(token_ids_come_raw_or_as_npy) {
    static const char IDS[] = "\x1F\x8B\x08\0\2\0\1\0"; /* which starts as gzip does */
    wk_token_options options = WK_TOKEN_DEFAULTS;
    options.format = WK_TOKENS_UINT16;
    assert_values(wk_dataset_batch(wk_token_dataset(WRITE_LITERAL("a.bin", IDS), 3, &options), 0, 1).inputs, 35615, 8,
                  2);
    options.format = WK_TOKENS_UINT32;
    assert_values(wk_dataset_batch(wk_token_dataset("a.bin", 1, &options), 0, 1).targets, 65538);
    wk_token_dataset(write_bytes("a.bin", IDS, 7), 1, &options);
    assert_error(WK_ERROR_FORMAT, "7 bytes", "4 bytes each");
    write_npy("a.npy", "{'descr': '>u2', 'fortran_order': False, 'shape': (4,)}", IDS, 8);
    assert_values(wk_dataset_batch(wk_token_dataset("a.npy", 3, NULL), 0, 1).targets, 2048, 512, 256);
    wk_token_dataset(write_npy("a.npy", "{'descr': '<f2', 'fortran_order': False, 'shape': (4,)}", IDS, 8), 1, NULL);
    assert_error(WK_ERROR_FORMAT, "integers", "float16");
}

TEST(token_files_read_as_one_whatever_their_number_and_sizes) {
    enum { FILES = 1500, LENGTH = 7 }; /* more than a process may usually have open */
    static char names[FILES][8];
    static const char *paths[FILES];
    static char whole[FILES * 3];
    size_t size = 0;
    for (size_t i = 0; i < FILES; size += i++ % 4) {
        for (size_t k = 0; k < i % 4; k++) {
            whole[size + k] = (char)(i * 7 + k);
        }
        snprintf(names[i], sizeof names[i], "%zu", i);
        paths[i] = write_bytes(names[i], whole + size, i % 4);
    }
    wk_dataset *parts = wk_token_files_dataset((wk_strings){paths, FILES}, LENGTH, NULL);
    int64_t count = ((int64_t)size - 1) / LENGTH;
    ck_assert_int_eq(wk_dataset_len(parts), count);
    wk_tensor *expected = wk_from_array(whole + 1, WK_INTS(count, LENGTH), WK_U8, WK_CPU);
    assert_equal(wk_dataset_batch(parts, 0, count).targets, expected);

    wk_token_files_dataset((wk_strings){paths, 4}, LENGTH, NULL);
    assert_error(WK_ERROR_FORMAT, "other files have 6 tokens");
    wk_token_files_dataset((wk_strings){paths, 0}, LENGTH, NULL);
    assert_error(WK_ERROR_ARGUMENT, "at least one path");
    wk_token_files_dataset(WK_STRINGS("1", "absent"), LENGTH, NULL);
    assert_error(WK_ERROR_NOT_FOUND, "absent");
}

TEST(shards_of_ids_may_differ_in_type_but_not_be_mixed_with_text) {
    const char *paths[] = {write_npy("a.npy", "{'descr': '<u2', 'fortran_order': False, 'shape': (2,)}", "\1\1\2\0", 4),
                           write_npy("b.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (2,)}", "\3\xFF", 2),
                           write_text("c.txt", "abc")};
    assert_values(wk_dataset_batch(wk_token_files_dataset((wk_strings){paths, 2}, 3, NULL), 0, 1).targets, 2, 3, 255);
    wk_token_files_dataset((wk_strings){paths, 3}, 3, NULL);
    assert_error(WK_ERROR_FORMAT, "'a.npy' is a .npy", "'c.txt' would be read as bytes");
}

TEST(a_large_token_file_stays_on_disk_and_is_watched) {
    static char text[1 << 20];
    text[sizeof text - 1] = 'y';
    const char *paths[] = {write_bytes("a.txt", text, sizeof text), write_text("b.txt", "z")};
    wk_dataset *data = wk_token_files_dataset((wk_strings){paths, 2}, 2, NULL);
    ck_assert_uint_lt(wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES), sizeof text / 4);
    assert_values(wk_dataset_batch(data, wk_dataset_len(data) - 1, wk_dataset_len(data)).targets, 'y', 'z');
    write_text("a.txt", "shorter");
    wk_dataset_batch(data, 0, 1);
    assert_error(WK_ERROR_IO, "'a.txt' was changed");
}

TEST(held_out_tokens_are_the_last_and_no_training_window_sees_one) {
    wk_token_options options = WK_TOKEN_DEFAULTS;
    options.stride = 1;
    wk_dataset *data = wk_token_dataset(write_text("a.txt", "abcdefghij"), 2, &options);
    wk_dataset *rest = NULL;
    wk_dataset *held_out = NULL;
    wk_token_split(data, 0.5, &rest, &held_out);
    assert_values(wk_dataset_batch(rest, 0, wk_dataset_len(rest)).targets, 'b', 'c', 'c', 'd', 'd', 'e');
    assert_values(wk_dataset_batch(held_out, 0, wk_dataset_len(held_out)).inputs, 'f', 'g', 'h', 'i');
    wk_token_split(data, 0.01, &rest, &held_out);
    assert_values(wk_dataset_batch(held_out, 0, wk_dataset_len(held_out)).targets, 'i', 'j');
    wk_token_split(data, 0.8, &rest, &held_out);
    assert_error(WK_ERROR_SHAPE, "8 of 10 tokens");
    wk_token_split(data, NAN, &rest, &held_out);
    assert_error(WK_ERROR_ARGUMENT, "between 0 and 1");
    wk_token_split(wk_dataset_slice(data, 0, 4), 0.5, &rest, &held_out);
    assert_error(WK_ERROR_ARGUMENT, "Split first");
    ck_assert(!rest && !held_out);
}

static void read_each_format(void *user) {
    (void)user;
    wk_read_idx(WICK_WITH_ZLIB ? WICK_SOURCE_DIR "/tests/fuzz/seeds/idx/uint8.gz" : "images");
    wk_dataset_batch(wk_idx_dataset("images", "images"), 0, 2);
    wk_dataset_batch(wk_npy_dataset(WICK_SOURCE_DIR "/tests/fuzz/seeds/npy/fortran-big-endian.npy", NULL), 0, 2);
    wk_dataset *parts[2];
    wk_token_split(wk_token_files_dataset(WK_STRINGS("images", "images"), 4, NULL), 0.5, &parts[0], &parts[1]);
    wk_dataset_batch(parts[1], 0, 2);
}

TEST(any_allocation_in_a_reader_may_fail_and_leaves_no_file_open) {
    WRITE_LITERAL("images", IMAGES);
    int first_free = dup(0);
    close(first_free);
    ck_assert_int_gt(test_fail_each_allocation(read_each_format, NULL), 20);
    ck_assert_int_eq(fcntl(first_free, F_GETFD), -1);
}
