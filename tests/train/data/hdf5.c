/* Arrays and datasets in HDF5 files. */
#include "tests/train/data/files.h"

#if WICK_WITH_HDF5
#include <hdf5.h>

enum { ROWS = 50, COLUMNS = 6 };

static wk_tensor *values(void) {
    return wk_view(wk_arange(0, ROWS * COLUMNS, 1, WK_F32, WK_CPU), WK_INTS(ROWS, COLUMNS));
}

static void add_dataset(hid_t file, const char *name, hid_t type, wk_tensor *t, const hsize_t *chunk) {
    hsize_t sizes[2] = {ROWS, COLUMNS};
    hid_t space = H5Screate_simple(wk_dim(t), sizes, NULL);
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    if (chunk) {
        H5Pset_chunk(creation, wk_dim(t), chunk);
    }
    if (chunk && WICK_WITH_ZLIB) {
        H5Pset_deflate(creation, 4);
    }
    hid_t dataset = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    ck_assert_int_ge(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, wk_data_ptr(t)), 0);
    H5Dclose(dataset);
    H5Pclose(creation);
    H5Sclose(space);
}

static void write_file(const hsize_t *chunk) {
    hid_t file = H5Fcreate("a.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    H5Gclose(H5Gcreate2(file, "train", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    add_dataset(file, "train/x", H5T_IEEE_F32BE, values(), chunk);
    add_dataset(file, "train/y", H5T_STD_I16LE, wk_arange(0, -ROWS, -1, WK_F32, WK_CPU), NULL);
    add_dataset(file, "gain", H5T_IEEE_F64LE, wk_full(WK_NO_DIMS, 2.5, WK_F32, WK_CPU), NULL);
    H5Lcreate_external("b.h5", "x", file, "elsewhere", H5P_DEFAULT, H5P_DEFAULT);
    ck_assert_int_ge(H5Fclose(file), 0);
}

static const hsize_t CHUNKS[][2] = {{1, COLUMNS}, {7, 4}};

TEST_EACH(hdf5_rows_are_the_same_in_any_layout, 3) {
    write_file(_i ? CHUNKS[_i - 1] : NULL);
    assert_equal(wk_read_hdf5("a.h5", "/train/x"), values());
    wk_loader_options options = {sizeof options, 8, true, false, 0, 2, 2, WK_CPU};
    wk_loader *loader = wk_loader_new(wk_hdf5_dataset("a.h5", "train/x", "train/y"), &options);
    int64_t rows = 0;
    for (wk_batch batch; wk_loader_next(loader, &batch); rows += wk_numel(batch.targets)) {
        assert_equal(batch.inputs, wk_index_select(values(), 0, wk_neg(batch.targets)));
        ck_assert_double_eq(wk_item(wk_read_hdf5("a.h5", "gain")), 2.5); /* beside the prefetching thread */
    }
    ck_assert_int_eq(rows, ROWS);
    wk_loader_free(loader);
}

TEST(a_bad_hdf5_request_gets_its_cause_named) {
    write_file(NULL);
    wk_hdf5_dataset("absent.h5", "x", NULL);
    assert_error(WK_ERROR_NOT_FOUND, "'absent.h5'");
    wk_hdf5_dataset("a.h5", "train/x", "train/z");
    assert_error(WK_ERROR_NOT_FOUND, "'train/z'");
    wk_hdf5_dataset("a.h5", "train/x", "gain");
    assert_error(WK_ERROR_SHAPE, "'train/x'", "'gain'");
    wk_read_hdf5("a.h5", "elsewhere");
    assert_error(WK_ERROR_FORMAT, "external link");
    wk_dataset *data = wk_hdf5_dataset("a.h5", "train/x", NULL);
    wk_read_hdf5(write_text("a.h5", "a,b\n1,2\n"), "x");
    assert_error(WK_ERROR_FORMAT, "'a.h5'");
    wk_dataset_batch(data, 0, 1);
    assert_error(WK_ERROR_IO, "was changed");
}

static void read_hdf5(void *user) {
    (void)user;
    wk_dataset_batch(wk_hdf5_dataset("a.h5", "train/x", "train/y"), 3, 9);
}

TEST(any_allocation_in_the_hdf5_reader_may_fail) {
    write_file(CHUNKS[1]);
    ck_assert_int_gt(test_fail_each_allocation(read_hdf5, NULL), 10);
}

#else

TEST(hdf5_names_its_switch) {
    wk_read_hdf5("a.h5", "x");
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_HDF5");
    wk_hdf5_dataset("a.h5", "x", "y");
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_HDF5");
}

#endif
