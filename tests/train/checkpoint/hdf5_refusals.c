/* HDF5 files that must not be believed: they lead elsewhere, hold nothing, or ask for too much. */
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "tests/train/checkpoint/hdf5_files.h"
#include "train/checkpoint/hdf5_file.h"

enum { EXTERNAL_LINK, EXTERNAL_STORAGE, VIRTUAL_DATASET, DETOUR_COUNT };

static void write_detour(int kind) {
    hid_t file = create_foreign();
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    hid_t space = H5Screate_simple(1, (hsize_t[]){2}, (hsize_t[]){kind == VIRTUAL_DATASET ? H5S_UNLIMITED : 2});
    if (kind == EXTERNAL_LINK) {
        H5Lcreate_external("other.h5", "t", file, "t", H5P_DEFAULT, H5P_DEFAULT);
    } else if (kind == EXTERNAL_STORAGE) {
        H5Pset_external(creation, "other.h5", 0, 8);
    } else {
        H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){0}, NULL, (hsize_t[]){1}, (hsize_t[]){H5S_UNLIMITED});
        H5Pset_virtual(creation, space, "other.h5", "t", space);
    }
    ck_assert(kind == EXTERNAL_LINK ||
              H5Dcreate2(file, "t", H5T_IEEE_F32LE, space, H5P_DEFAULT, creation, H5P_DEFAULT) > 0);
    H5Fclose(file);
}

TEST_EACH(a_file_cannot_have_another_opened, DETOUR_COUNT) {
    write_detour(_i);
    save_tensor("other.h5", F32(1, 2));
    int watcher = inotify_init1(IN_NONBLOCK);
    ck_assert_int_ge(inotify_add_watch(watcher, "other.h5", IN_OPEN), 0);
    load_tensor(FOREIGN, F32(0, 0), 0);
    assert_error(WK_ERROR_FORMAT, "'t'", "external");

    wki_input input;
    wki_hdf5_file file = {0};
    wki_hdf5_dataset dataset = {0};
    ck_assert(!wki_input_open(&input, FOREIGN, 0) && !wki_hdf5_open(&file, &input));
    wki_hdf5_dataset_open(&dataset, &file, "t");
    assert_error(WK_ERROR_FORMAT, "'t'", "external");
    wki_hdf5_dataset_close(&dataset);
    wki_hdf5_close(&file);
    wki_input_close(&input);

    char events[256];
    ck_assert_int_lt(read(watcher, events, sizeof events), 0);
    read_file("other.h5");
    ck_assert_int_gt(read(watcher, events, sizeof events), 0);
    close(watcher);
}

TEST(a_soft_link_is_refused_only_where_the_prefix_leads_through_it) {
    hid_t file = create_foreign();
    add_dataset(file, "t", H5T_IEEE_F32LE, WK_INTS(1), H5P_DEFAULT, H5T_NATIVE_INT, (int[]){1});
    H5Lcreate_soft("/", file, "model", H5P_DEFAULT, H5P_DEFAULT);
    H5Fclose(file);
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.prefix = "model/";
    wk_checkpoint_open(FOREIGN, &options);
    assert_error(WK_ERROR_FORMAT, "'model'", "soft link");
    options.prefix = "t";
    wk_checkpoint *opened = wk_checkpoint_open(FOREIGN, &options);
    ck_assert_uint_eq(wk_checkpoint_len(opened), 1);
    wk_checkpoint_close(opened);
}

TEST(a_filter_that_needs_a_plug_in_is_refused_by_number) {
    hid_t creation = chunks_of(WK_INTS(2));
    H5Pset_filter(creation, 32000, H5Z_FLAG_OPTIONAL, 0, NULL);
    write_foreign(H5T_IEEE_F32LE, creation, F64(1, 2));
    load_tensor(FOREIGN, F32(0, 0), 0);
    assert_error(WK_ERROR_FORMAT, "'t'", "filter 32000");
}

static void write_version(hid_t type, const void *value) {
    hid_t file = create_foreign();
    H5Awrite(H5Acreate2(file, "format_version", type, H5Screate(H5S_SCALAR), H5P_DEFAULT, H5P_DEFAULT), type, value);
    H5Fclose(file);
}

TEST(a_newer_format_version_is_refused_by_name) {
    write_version(H5T_NATIVE_INT, &(int){2});
    wk_checkpoint_open(FOREIGN, NULL);
    assert_error(WK_ERROR_UNSUPPORTED, "format_version 2", "up to 1");
    write_version(H5T_NATIVE_DOUBLE, &(double){1.5});
    wk_checkpoint_open(FOREIGN, NULL);
    assert_error(WK_ERROR_FORMAT, "format_version");
}

TEST_EACH(values_that_were_never_written_do_not_load_as_zeros, 3) {
    hid_t file = create_foreign();
    hid_t dataset =
        add_dataset(file, "t", H5T_IEEE_F32LE, WK_INTS(4), _i ? chunks_of(WK_INTS(2)) : H5P_DEFAULT, 0, NULL);
    if (_i == 2) {
        H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, (hsize_t[]){0}, 2 * sizeof(float), (float[]){1, 2});
    }
    H5Fclose(file);
    wk_tensor *loaded = F32(7, 7, 7, 7);
    load_tensor(FOREIGN, loaded, 0);
    assert_error(WK_ERROR_FORMAT, "'t'", "never written");
    assert_values(loaded, 7, 7, 7, 7);
}

TEST(a_huge_shape_in_a_small_file_allocates_nothing) {
    hid_t file = create_foreign();
    add_dataset(file, "t", H5T_IEEE_F32LE, WK_INTS(1 << 25, 1 << 25), chunks_of(WK_INTS(1, 1)), 0, NULL);
    H5Fclose(file);
    wk_memory_reset_peak(WK_CPU);
    wk_checkpoint_read(FOREIGN, NULL);
    assert_error(WK_ERROR_FORMAT, "never written");
    ck_assert_uint_lt(wk_memory_stat(WK_CPU, WK_MEMORY_PEAK_BYTES), 1 << 20);
}

TEST(a_huge_chunk_or_text_is_held_to_the_memory_limit) {
    hid_t file = create_foreign();
    hid_t creation = chunks_of(WK_INTS(1 << 29));
    H5Pset_fletcher32(creation);
    hid_t space = H5Screate_simple(1, (hsize_t[]){1}, (hsize_t[]){H5S_UNLIMITED});
    hid_t dataset = H5Dcreate2(file, "t", H5T_IEEE_F32LE, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    ck_assert_int_ge(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, (hsize_t[]){0}, 4, "tiny"), 0);
    H5Fclose(file);
    load_tensor(FOREIGN, F32(0), 0);
    assert_error(WK_ERROR_MEMORY, "'t'", "memory limit");

    hid_t variable = H5Tcopy(H5T_C_S1);
    H5Tset_size(variable, H5T_VARIABLE);
    file = create_foreign();
    haddr_t place =
        H5Dget_offset(add_dataset(file, "t", variable, WK_NO_DIMS, H5P_DEFAULT, variable, (char *[]){"hi"}));
    H5Fclose(file);
    file_bytes bytes = read_file(FOREIGN);
    bytes.data[place + 3] = 0x7f; /* the top byte of its length */
    write_file(FOREIGN, bytes.data, bytes.size);
    wk_checkpoint_read(FOREIGN, NULL);
    assert_error(WK_ERROR_MEMORY, "'t'", "memory limit");
}

#if WICK_WITH_ZLIB
#include <zlib.h>

TEST_EACH(a_chunk_that_inflates_to_another_size_is_refused, 2) {
    static const unsigned char zeros[8 << 20];
    static unsigned char packed[1 << 15];
    uLongf size = sizeof packed;
    ck_assert_int_eq(compress(packed, &size, zeros, _i ? sizeof zeros : 4), Z_OK);
    hid_t file = create_foreign();
    hid_t creation = chunks_of(WK_INTS(2));
    H5Pset_deflate(creation, 1);
    H5Dwrite_chunk(add_dataset(file, "t", H5T_IEEE_F32LE, WK_INTS(2), creation, 0, NULL), H5P_DEFAULT, 0,
                   (hsize_t[]){0}, size, packed);
    H5Fclose(file);
    load_tensor(FOREIGN, F32(0, 0), 1 << 20);
    assert_error(WK_ERROR_FORMAT, "'t'", _i ? "cannot be decompressed" : "wrong size");
}
#endif

TEST(what_no_tensor_can_hold_is_listed_and_fails_only_when_read) {
    hid_t pair = H5Tcreate(H5T_COMPOUND, 2 * sizeof(float));
    H5Tinsert(pair, "r", 0, H5T_NATIVE_FLOAT);
    H5Tinsert(pair, "i", sizeof(float), H5T_NATIVE_FLOAT);
    hid_t file = create_foreign();
    add_dataset(file, "a", pair, WK_INTS(1), H5P_DEFAULT, pair, (float[]){1, 2});
    add_dataset(file, "b", H5T_C_S1, WK_INTS(2), H5P_DEFAULT, H5T_C_S1, "xy");
    H5Dcreate2(file, "c", H5T_IEEE_F32LE, H5Screate(H5S_NULL), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    hid_t deep = H5Screate_simple(9, (hsize_t[]){1, 1, 1, 1, 1, 1, 1, 1, 1}, NULL);
    H5Dcreate2(file, "d", H5T_IEEE_F32LE, deep, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    add_dataset(file, "e", H5T_STD_U64BE, WK_INTS(1), H5P_DEFAULT, H5T_NATIVE_UINT64, &(uint64_t){UINT64_MAX});
    add_dataset(file, "t", H5T_IEEE_F32LE, WK_INTS(1), H5P_DEFAULT, H5T_NATIVE_INT, (int[]){5});
    H5Fclose(file);
    const char *causes[] = {"compound", "array of texts", "no shape", "rank above 8", "too large for int64"};
    wk_checkpoint *opened = wk_checkpoint_open(FOREIGN, NULL);
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        wk_checkpoint_get_tensor(opened, i);
        assert_error(WK_ERROR_DTYPE, causes[i]);
    }
    assert_values(wk_checkpoint_get_tensor(opened, COUNT_OF(causes)), 5);
    wk_checkpoint_close(opened);
}
