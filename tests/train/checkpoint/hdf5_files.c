/* The helpers of hdf5_files.h. */
#include "tests/train/checkpoint/hdf5_files.h"

#include "train/checkpoint/hdf5_codec.h"

hid_t create_foreign(void) {
    remove(FOREIGN);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    hid_t file = H5Fcreate(FOREIGN, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    ck_assert_int_gt(file, 0);
    H5Pclose(access);
    return file;
}

hid_t chunks_of(wk_ints chunk) {
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    ck_assert_int_ge(H5Pset_chunk(creation, chunk.n, wki_hdf5_sizes_of(chunk).v), 0);
    return creation;
}

hid_t add_dataset(hid_t file, const char *name, hid_t type, wk_ints shape, hid_t creation, hid_t data_type,
                  const void *data) {
    hid_t space = H5Screate_simple(shape.n, wki_hdf5_sizes_of(shape).v, NULL);
    hid_t dataset = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    ck_assert_int_gt(dataset, 0);
    ck_assert(!data || H5Dwrite(dataset, data_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data) >= 0);
    H5Sclose(space);
    return dataset;
}

void write_foreign(hid_t type, hid_t creation, const wk_tensor *values) {
    hid_t file = create_foreign();
    add_dataset(file, "t", type, wk_shape(values), creation, H5T_NATIVE_DOUBLE, wk_data_ptr(values));
    ck_assert_int_ge(H5Fclose(file), 0);
}
