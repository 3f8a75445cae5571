/* Files that other programs wrote load, in any numeric type, byte order, layout and filter setting. */
#include <string.h>

#include "tests/train/checkpoint/hdf5_files.h"
#include "train/checkpoint/hdf5_file.h"

static hid_t half_float(size_t exponent_bits) {
    hid_t type = H5Tcopy(H5T_IEEE_F32LE);
    H5Tset_fields(type, 15, 15 - exponent_bits, exponent_bits, 0, 15 - exponent_bits);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, ((size_t)1 << (exponent_bits - 1)) - 1);
    return type;
}

static hid_t twelve_bits(void) {
    hid_t type = H5Tcopy(H5T_STD_I16LE);
    H5Tset_precision(type, 12);
    H5Tset_offset(type, 2);
    return type;
}

enum { CONTIGUOUS, COMPACT, CHUNKED, CHECKSUMMED, SHUFFLED, GZIPPED, ALL_FILTERS, CHECKSUM_FIRST, STORAGE_COUNT };

static hid_t storage(int kind) {
    hid_t creation = kind < CHUNKED ? H5Pcreate(H5P_DATASET_CREATE) : chunks_of(WK_INTS(2, 3));
    if (kind == COMPACT) {
        H5Pset_layout(creation, H5D_COMPACT);
    }
    if (kind == CHECKSUM_FIRST) {
        H5Pset_fletcher32(creation);
    }
    if (kind == SHUFFLED || kind >= ALL_FILTERS) {
        H5Pset_shuffle(creation);
    }
    if (kind >= GZIPPED) {
        H5Pset_deflate(creation, kind == GZIPPED ? 0 : 9);
    }
    if (kind == CHECKSUMMED || kind == ALL_FILTERS) {
        H5Pset_fletcher32(creation);
    }
    return creation;
}

TEST_EACH(every_numeric_type_loads_in_either_byte_order, STORAGE_COUNT) {
    const struct {
        hid_t type;
        const char *name;
        double low, high;
    } types[] = {
        {H5T_STD_I8LE, "int8", INT8_MIN, INT8_MAX},         {H5T_STD_U8LE, "uint8", 0, UINT8_MAX},
        {H5T_STD_I16LE, "int16", INT16_MIN, INT16_MAX},     {H5T_STD_U16LE, "uint16", 0, UINT16_MAX},
        {H5T_STD_I32LE, "int32", INT32_MIN, INT32_MAX},     {H5T_STD_U32LE, "uint32", 0, UINT32_MAX},
        {H5T_STD_I64LE, "int64", -0x1p62, 0x1p62},          {H5T_STD_U64LE, "uint64", 0, 0x1p62},
        {H5T_IEEE_F32LE, "float32", -0.375, 0x1p100},       {H5T_IEEE_F64LE, "float64", -0.1, 1e300},
        {half_float(5), "float16", -0x1p-14, 65504},        {half_float(8), "bfloat16", -0.375, 0x1p100},
        {H5T_NATIVE_LDOUBLE, "unusual float", -0.1, 1e300}, {twelve_bits(), "unusual integer", -2048, 2047},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
        hid_t type = H5Tcopy(types[i / 2].type);
        H5Tset_order(type, i % 2 ? H5T_ORDER_BE : H5T_ORDER_LE);
        wk_tensor *values =
            TENSOR(WK_F64, WK_INTS(3, 4), types[i / 2].low, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, types[i / 2].high);
        write_foreign(type, storage(_i), values);
        wk_tensor *loaded = wk_zeros_like(values);
        load_tensor(FOREIGN, loaded, 0);
        if (_i >= GZIPPED && !WICK_WITH_ZLIB) {
            assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_ZLIB");
            continue;
        }
        assert_equal(loaded, values);
        wk_checkpoint *file = wk_checkpoint_open(FOREIGN, NULL);
        ck_assert_str_eq(wk_checkpoint_type(file, 0), types[i / 2].name);
        ck_assert(wk_checkpoint_has_checksum(file, 0) == (_i == CHECKSUMMED || _i >= ALL_FILTERS));
        ck_assert_int_eq(wk_checkpoint_version(file), 0);
        wk_checkpoint_close(file);
    }
}

TEST(scalars_empty_arrays_enums_and_strings_load) {
    hid_t file = create_foreign();
    hid_t truth = H5Tenum_create(H5T_STD_I8LE);
    H5Tenum_insert(truth, "FALSE", &(int8_t){0});
    H5Tenum_insert(truth, "TRUE", &(int8_t){1});
    hid_t colour = H5Tenum_create(H5T_STD_I32LE);
    H5Tenum_insert(colour, "RED", &(int32_t){-7});
    hid_t variable = H5Tcopy(H5T_C_S1);
    H5Tset_size(variable, H5T_VARIABLE);
    hid_t fortran = H5Tcopy(H5T_FORTRAN_S1);
    H5Tset_size(fortran, 6);
    add_dataset(file, "scalar", H5T_IEEE_F32BE, WK_NO_DIMS, H5P_DEFAULT, H5T_NATIVE_DOUBLE, &(double){2.5});
    add_dataset(file, "empty", H5T_IEEE_F32LE, WK_INTS(0, 3), H5P_DEFAULT, 0, NULL);
    add_dataset(file, "truth", truth, WK_INTS(3), H5P_DEFAULT, truth, (int8_t[]){1, 0, 5});
    add_dataset(file, "colour", colour, WK_INTS(1), H5P_DEFAULT, colour, &(int32_t){-7});
    add_dataset(file, "variable", variable, WK_NO_DIMS, H5P_DEFAULT, variable, (const char *[]){"hello"});
    add_dataset(file, "fortran", fortran, WK_INTS(1), H5P_DEFAULT, fortran, "a b   ");
    H5Lcreate_hard(file, "scalar", file, "second name", H5P_DEFAULT, H5P_DEFAULT);
    H5Lcreate_hard(file, "/", file, "cycle", H5P_DEFAULT, H5P_DEFAULT);
    H5Fclose(file);
    wk_state *state = wk_checkpoint_read(FOREIGN, NULL);
    assert_values(wk_state_get_tensor(state, "scalar"), 2.5);
    assert_values(wk_state_get_tensor(state, "second name"), 2.5);
    assert_shape(wk_state_get_tensor(state, "empty"), 0, 3);
    ck_assert_mem_eq(wk_data_ptr(wk_state_get_tensor(state, "truth")), "\1\0\1", 3);
    assert_values(wk_state_get_tensor(state, "colour"), -7);
    ck_assert_str_eq(wk_state_get_text(state, "variable"), "hello");
    ck_assert_str_eq(wk_state_get_text(state, "fortran"), "a b");
    ck_assert_uint_eq(wk_state_len(state), 7);
    wk_state_free(state);
}

TEST(a_user_block_and_edge_chunks_without_filters_load) {
    hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_userblock(creation, 1024);
    hid_t file = H5Fcreate(FOREIGN, H5F_ACC_TRUNC, creation, H5P_DEFAULT);
    hid_t chunks = chunks_of(WK_INTS(2));
    H5Pset_fletcher32(chunks);
    H5Pset_chunk_opts(chunks, H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS);
    hid_t variable = H5Tcopy(H5T_C_S1);
    H5Tset_size(variable, H5T_VARIABLE);
    H5Dclose(add_dataset(file, "t", H5T_IEEE_F32LE, WK_INTS(3), chunks, H5T_NATIVE_INT, (int[]){1, 2, 3}));
    H5Dclose(add_dataset(file, "note", variable, WK_NO_DIMS, H5P_DEFAULT, variable, (const char *[]){"hello"}));
    H5Fclose(file);
    wk_state *state = wk_checkpoint_read(FOREIGN, NULL);
    assert_values(wk_state_get_tensor(state, "t"), 1, 2, 3);
    ck_assert_str_eq(wk_state_get_text(state, "note"), "hello");
    wk_state_free(state);
}

TEST(tied_names_are_compared_across_types_and_chunkings) {
    wk_tensor *values = wk_view(wk_arange(0, 600 * 500, 1, WK_F64, WK_CPU), WK_INTS(600, 500));
    wk_tensor *tied = wk_zeros_like(values);
    wk_state *state = wk_state_new();
    wk_state_add_tensor(state, NULL, "a", tied);
    wk_state_add_tensor(state, NULL, "b", tied);
    for (int differs = 0; differs < 2; differs++) {
        double *data = wk_data_ptr(values);
        hid_t file = create_foreign();
        add_dataset(file, "a", H5T_IEEE_F32LE, wk_shape(values), H5P_DEFAULT, H5T_NATIVE_DOUBLE, data);
        data[1] += 499 * differs; /* two values change places */
        data[500] -= 499 * differs;
        add_dataset(file, "b", H5T_STD_I32LE, wk_shape(values), chunks_of(WK_INTS(590, 333)), H5T_NATIVE_DOUBLE, data);
        H5Fclose(file);
        ck_assert_int_eq(wk_checkpoint_load(state, FOREIGN, NULL), differs ? WK_ERROR_MISMATCH : WK_OK);
    }
    assert_error(WK_ERROR_MISMATCH, "conflict");
    wk_state_free(state);
}

TEST_EACH(any_run_of_rows_can_be_read, 2) {
    wk_tensor *values = wk_view(wk_arange(0, 35, 1, WK_F64, WK_CPU), WK_INTS(7, 5));
    write_foreign(H5T_STD_I16BE, storage(_i ? SHUFFLED : CONTIGUOUS), values);
    wki_input input;
    wki_hdf5_file file = {0};
    wki_hdf5_dataset dataset = {0};
    ck_assert(!wki_input_open(&input, FOREIGN, 0) && !wki_hdf5_open(&file, &input));
    wki_hdf5_dataset_open(&dataset, &file, "group/absent");
    assert_error(WK_ERROR_NOT_FOUND, "'group/absent'");
    wki_hdf5_dataset_open(&dataset, &file, "t");
    for (int64_t first = 0; first < 7; first++) {
        for (int64_t count = 0; first + count <= 7; count++) {
            wk_tensor *rows = wk_zeros(WK_INTS(count, 5), WK_F64, WK_CPU);
            wki_hdf5_read_rows(&dataset, first, count, wk_data_ptr(rows), WK_F64);
            assert_equal(rows, wk_slice(values, 0, first, first + count, 1));
        }
    }
    wki_hdf5_dataset_close(&dataset);
    wki_hdf5_close(&file);
    wki_input_close(&input);
}

#if WICK_WITH_ZLIB
static void load_three(void *state) {
    wk_tensor *first = wk_retain(wk_state_get_tensor(state, "a"));
    uint64_t version = first ? wk_version(first) : 0;
    if (wk_checkpoint_load(state, FOREIGN, NULL) && first) {
        ck_assert_uint_eq(wk_version(first), version);
    }
    wk_release(first);
}

TEST(a_gzipped_load_is_all_or_nothing_whichever_allocation_fails) {
    const wk_ints shapes[] = {WK_INTS(3, 4), WK_INTS(30, 40), WK_INTS(50, 60)};
    wk_state *state = wk_state_new();
    hid_t file = create_foreign();
    for (int i = 0; i < 3; i++) {
        const char name[] = {(char)('a' + i), '\0'};
        wk_tensor *values = wk_ones(shapes[i], WK_F64, WK_CPU);
        add_dataset(file, name, H5T_IEEE_F64LE, shapes[i], storage(i == 0 ? GZIPPED : CONTIGUOUS), H5T_NATIVE_DOUBLE,
                    wk_data_ptr(values));
        wk_state_add_tensor(state, NULL, name, wk_zeros(shapes[i], WK_F32, WK_CPU));
    }
    H5Fclose(file);
    ck_assert_int_gt(test_fail_each_allocation(load_three, state), 20);
    wk_state_free(state);
}
#endif
