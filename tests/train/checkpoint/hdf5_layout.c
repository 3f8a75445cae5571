/* Wick's files as HDF5 itself sees them, and a host program that uses HDF5 too. */
#include <string.h>

#include "tests/train/checkpoint/hdf5_files.h"

static void read_dataset(hid_t file, const char *name, hid_t type, H5D_layout_t layout, void *out) {
    hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    hid_t creation = H5Dget_create_plist(dataset);
    ck_assert_int_eq(H5Pget_layout(creation), layout);
    ck_assert(layout != H5D_CHUNKED ||
              H5Pget_filter2(creation, 0, NULL, NULL, NULL, 0, NULL, NULL) == H5Z_FILTER_FLETCHER32);
    ck_assert_int_ge(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out), 0);
    H5Pclose(creation);
    H5Dclose(dataset);
}

TEST(hdf5_reads_the_file_that_the_specification_describes) {
    save_sample("run.h5", 3, NULL);
    hid_t file = H5Fopen("run.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    int version = 0;
    hid_t attribute = H5Aopen(file, "format_version", H5P_DEFAULT);
    ck_assert(H5Aread(attribute, H5T_NATIVE_INT, &version) >= 0 && version == 1);
    H5Aclose(attribute);
    double weight[6];
    int64_t step = 0;
    read_dataset(file, "/model/0.weight", H5T_NATIVE_DOUBLE, H5D_CHUNKED, weight);
    read_dataset(file, "/step", H5T_NATIVE_INT64, H5D_COMPACT, &step);
    ck_assert(weight[0] == 3 && weight[1] == -1.5 && step == 3);
    H5F_info2_t info;
    ck_assert(H5Fget_info2(file, &info) >= 0 && info.super.version == 3);
    H5Fclose(file);
}

TEST(no_header_is_continued_elsewhere) {
    for (int count = 1; count < 20; count++) {
        wk_state *state = wk_state_new();
        for (int i = 0; i < count; i++) {
            char name[400];
            snprintf(name, sizeof name, "%0*d", 17 * count, i);
            wk_state_add_tensor(state, NULL, name, wk_ones(WK_INTS(1, 2, 1, 2, 1, 2, 1, 2), WK_BOOL, WK_CPU));
            wk_state_add_text(state, "group/", name, name);
        }
        wk_save_options options = WK_SAVE_DEFAULTS;
        options.keep_best = WK_KEEP_BEST_ALWAYS;
        wk_checkpoint_save(state, "run.h5", &options);
        wk_state_free(state);
        file_bytes bytes = read_file("run.h5");
        ck_assert_msg(!memmem(bytes.data, bytes.size, "OCHK", 4), "with %d names", count);
    }
}

TEST(hdf5_accepts_the_checksums_of_large_and_odd_chunks) {
    const wk_dtype dtypes[] = {WK_F32, WK_BF16, WK_U8};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        wk_dtype dtype = dtypes[i];
        wk_tensor *values = wk_randint(0, 256, WK_INTS(dtype == WK_BF16 ? 101 : 1049, 1001), dtype, WK_CPU, NULL);
        wk_tensor *found = wk_empty(wk_shape(values), WK_F32, WK_CPU);
        save_tensor("run.h5", values);
        ck_assert_uint_lt(read_file("run.h5").size, (size_t)wk_numel(values) * wk_dtype_size(dtype) * 102 / 100);
        hid_t file = H5Fopen("run.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
        read_dataset(file, "t", H5T_NATIVE_FLOAT, H5D_CHUNKED, wk_data_ptr(found));
        H5Fclose(file);
        wk_tensor *expected = wk_to_dtype(values, WK_F32);
        ck_assert(memcmp(wk_data_ptr(found), wk_data_ptr(expected), (size_t)wk_numel(found) * sizeof(float)) == 0);
    }
}

TEST(a_checkpoint_that_hdf5_edited_in_place_loads) {
    save_tensor("run.h5", F32(1, 2, 3));
    hid_t file = H5Fopen("run.h5", H5F_ACC_RDWR, H5P_DEFAULT);
    hid_t dataset = H5Dopen2(file, "t", H5P_DEFAULT);
    H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, (float[]){0, 0, 0});
    H5Dclose(dataset);
    H5Fclose(file);
    wk_tensor *loaded = F32(7, 7, 7);
    load_tensor("run.h5", loaded, 0);
    assert_values(loaded, 0, 0, 0);
}

static herr_t count_report(hid_t stack, void *count) {
    (void)stack;
    ++*(int *)count;
    return 0;
}

TEST(the_hosts_hdf5_settings_are_kept_and_nothing_is_left_open) {
    int reports = 0;
    H5Eset_auto2(H5E_DEFAULT, count_report, &reports);
    H5PLset_loading_state(H5PL_FILTER_PLUGIN);
    save_sample("run.h5", 3, NULL);
    write_file("cut.h5", read_file("run.h5").data, 500);
    wk_checkpoint_open("cut.h5", NULL);
    assert_error(WK_ERROR_FORMAT, "cut off");
    ck_assert_int_eq(seed_in("run.h5"), 3);
    ck_assert_int_eq(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL), 0);
    ck_assert_int_eq(reports, 0);

    unsigned plugins = 0;
    ck_assert(H5PLget_loading_state(&plugins) >= 0 && plugins == H5PL_FILTER_PLUGIN);
    ck_assert(H5Fopen("cut.h5", H5F_ACC_RDONLY, H5P_DEFAULT) < 0 && reports == 1);
    H5close();
    save_sample("run.h5", 4, NULL);
    ck_assert_int_eq(seed_in("run.h5"), 4);
}

TEST(a_name_is_refused_exactly_where_the_reader_would_refuse_it) {
    char deep[2 * 65] = "a";
    for (int levels = 2; levels <= 65; levels++) {
        strncat(deep, "/a", 3);
        wk_state *state = wk_state_new();
        wk_state_add_text(state, NULL, deep, "");
        if (levels == 64) {
            wk_checkpoint_save(state, "run.h5", NULL);
            ck_assert_int_eq(wk_checkpoint_load(state, "run.h5", NULL), WK_OK);
        } else if (levels == 65) {
            wk_checkpoint_save(state, "run.h5", NULL);
            assert_error(WK_ERROR_ARGUMENT, "too many levels");
        }
        wk_state_free(state);
    }
}

/* The small file of damage.c has none of these: a large group's heap and tree, and an index of chunks. */
TEST(a_bit_flipped_in_an_index_is_refused) {
    const char *const signatures[] = {"FRHP", "FHDB", "BTHD", "BTLF", "FAHD", "FADB"};
    wk_state *state = wk_state_new();
    for (int i = 0; i < 10; i++) {
        wk_tensor *values = wk_ones(WK_INTS(i == 0 ? 300000 : 1), WK_F32, WK_CPU);
        wk_state_add_tensor(state, "model/", (char[]){(char)('a' + i), '\0'}, values);
    }
    wk_checkpoint_save(state, "run.h5", NULL);
    file_bytes bytes = read_file("run.h5");
    for (size_t i = 0; i < 28 * COUNT_OF(signatures); i++) {
        unsigned char *place = find_bytes(bytes, signatures[i / 28], 4) + i % 28;
        *place ^= 1U << i % 8;
        write_file("run.h5", bytes.data, bytes.size);
        *place ^= 1U << i % 8;
        wk_checkpoint_load(state, "run.h5", NULL);
        assert_error(WK_ERROR_FORMAT, "damaged");
    }
    wk_state_free(state);
}
