/* safetensors files byte by byte: what Wick writes, what others write, and headers that lie. */
#include <string.h>

#include "core/runtime/scope.h"
#include "tests/train/checkpoint/files.h"

#define PATH "file.safetensors"

/* The header is JSON with single quotes. */
static void write_raw(const char *header, const void *data, size_t data_size) {
    uint64_t size = strlen(header);
    char *bytes = wki_scope_alloc(sizeof size + size + data_size, 1);
    memcpy(mempcpy(mempcpy(bytes, &size, sizeof size), header, size), data, data_size);
    for (char *c = bytes + sizeof size; c < bytes + sizeof size + size; c++) {
        *c = (char)(*c == '\'' ? '"' : *c);
    }
    write_file(PATH, bytes, sizeof size + size + data_size);
}

static wk_tensor *read_raw(const char *dtype, size_t count, const void *data, size_t size) {
    char header[256];
    snprintf(header, sizeof header, "{'t': {'dtype': '%s', 'shape': [%zu], 'data_offsets': [0, %zu]}}  ", dtype, count,
             size);
    write_raw(header, data, size);
    wk_checkpoint *file = wk_checkpoint_open(PATH, NULL);
    wk_tensor *values = wk_checkpoint_get_tensor(file, 0);
    ck_assert(!values || (wk_checkpoint_version(file) == 0 && !wk_checkpoint_has_checksum(file, 0)));
    wk_checkpoint_close(file);
    return values;
}

#define READ(dtype, type, ...) \
    read_raw(dtype, COUNT_OF(((type[]){__VA_ARGS__})), (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

TEST(every_safetensors_type_converts) {
    assert_equal(READ("F16", uint16_t, 0x3c00, 0xc100, 0x0001, 0x03ff, 0x7bff, 0xfc00, 0x7e00),
                 F32(1, -2.5, 0x1p-24, 0x3ffp-24, 65504, -INFINITY, NAN));
    assert_equal(READ("F8_E5M2", uint8_t, 0x3c, 0x01, 0xfb, 0x7c, 0x7d), F32(1, 0x1p-16, -57344, INFINITY, NAN));
    assert_equal(READ("F8_E4M3", uint8_t, 0x38, 0x01, 0xfe, 0x78, 0x7f), F32(1, 0x1p-9, -448, 256, NAN));
    assert_values(READ("BF16", uint16_t, 0x3fc0), 1.5);
    assert_values(READ("BOOL", uint8_t, 0, 1, 7), 0, 1, 1);
    assert_equal(READ("I8", int8_t, -128, 127), I64(-128, 127));
    assert_equal(READ("I16", int16_t, -32768, 32767), I64(-32768, 32767));
    assert_equal(READ("I32", int32_t, INT32_MIN, -1), I64(INT32_MIN, -1));
    assert_equal(READ("U16", uint16_t, 65535, 1), I64(65535, 1));
    assert_equal(READ("U32", uint32_t, UINT32_MAX, 1), I64(UINT32_MAX, 1));
    assert_equal(READ("U64", uint64_t, 1ULL << 62), I64(0x1p62));
    READ("U64", uint64_t, 1ULL << 63);
    assert_error(WK_ERROR_DTYPE, "too large for int64");
    READ("C64", uint64_t, 0);
    assert_error(WK_ERROR_DTYPE, "'t'", "C64");
}

TEST(a_written_file_is_aligned_and_has_its_widest_types_first) {
    save_sample(PATH, 3, NULL);
    file_bytes bytes = read_file(PATH);
    uint64_t header_size = 0;
    memcpy(&header_size, bytes.data, sizeof header_size);
    ck_assert_uint_eq(header_size % 8, 0);
    ck_assert_uint_eq(bytes.size, 8 + header_size + 51);
    const char *weight = "\"model/0.weight\":{\"dtype\":\"F32\",\"shape\":[2,3],\"data_offsets\":[24,48]}";
    find_bytes(bytes, weight, strlen(weight));
    ck_assert_mem_eq(bytes.data + 8 + header_size + 24, ((float[]){3, -1.5F}), 2 * sizeof(float));
}

#define BYTES(shape, offsets) "{'dtype':'U8','shape':" shape ",'data_offsets':" offsets "}"

/* Each is followed by four bytes. */
static const char *const lies[][2] = {
    {"{'t':", "not valid JSON"},
    {"{'t':" BYTES("[4]", "[0,4]") "}x", "not valid JSON"},
    {"{'t':" BYTES("[2]", "[0,2]") ",'t':" BYTES("[2]", "[2,4]") "}", "duplicate"},
    {"{'t\\u0000x':" BYTES("[4]", "[0,4]") "}", "not valid JSON"},
    {"{'t':4}", "lacks a valid"},
    {"{'t':{'shape':[4],'data_offsets':[0,4]}}", "lacks a valid"},
    {"{'t':" BYTES("[-4]", "[0,4]") "}", "lacks a valid"},
    {"{'t':" BYTES("[4.0]", "[0,4]") "}", "lacks a valid"},
    {"{'t':" BYTES("[4294967296,4294967296]", "[0,0]") "}", "lacks a valid"},
    {"{'t':" BYTES("[4]", "[4,0]") "}", "lacks a valid"},
    {"{'t':" BYTES("[4]", "[0,4,8]") "}", "lacks a valid"},
    {"{'t':" BYTES("[5]", "[0,4]") "}", "has 4 bytes"},
    {"{'t':" BYTES("[5]", "[0,5]") "}", "cut off"},
    {"{'t':" BYTES("[3]", "[0,3]") "}", "damaged"},
    {"{'t':" BYTES("[3]", "[1,4]") "}", "gap"},
    {"{'t':" BYTES("[4]", "[0,4]") ",'u':" BYTES("[4]", "[0,4]") "}", "overlap"},
    {"{'__metadata__':{'a':1},'t':" BYTES("[4]", "[0,4]") "}", "metadata"},
    {"{'__metadata__':{'wick.text.t':''},'t':" BYTES("[4]", "[0,4]") "}", "both a tensor and a text"},
    {"{'__metadata__':{'wick.checksum.u':'0'},'t':" BYTES("[4]", "[0,4]") "}", "lost its checksum"},
    {"{'__metadata__':{'wick.checksum.u':'0'}}", "is gone"},
    {"{'__metadata__':{'wick.format_version':'one'}}", "format_version"},
};

TEST_EACH(a_header_that_lies_is_refused_with_the_cause, COUNT_OF(lies)) {
    write_raw(lies[_i][0], "data", 4);
    ck_assert_ptr_null(wk_checkpoint_open(PATH, NULL));
    assert_error(WK_ERROR_FORMAT, PATH, lies[_i][1]);
}

TEST(other_metadata_is_passed_over_and_a_newer_version_refused) {
    write_raw("{'__metadata__':{'format':'pt'},'t':" BYTES("[1]", "[0,1]") "}", "\7", 1);
    wk_tensor *scalar = TENSOR(WK_F32, WK_NO_DIMS, 0);
    load_tensor(PATH, scalar, 0);
    assert_values(scalar, 7);
    write_raw("{'__metadata__':{'wick.format_version':'2'}}", "", 0);
    wk_checkpoint_open(PATH, NULL);
    assert_error(WK_ERROR_UNSUPPORTED, "format_version 2");
}

TEST(a_header_that_would_swell_is_held_to_the_memory_limit) {
    enum { OBJECTS = 20000 };
    char *header = wki_scope_alloc(OBJECTS + 4, 3);
    char *end = stpcpy(header, "{'t':[");
    for (int i = 0; i < OBJECTS; i++) {
        end = stpcpy(end, "{},");
    }
    stpcpy(end, "0]}");
    write_raw(header, "", 0);
    load_tensor(PATH, F32(0), 1 << 20);
    assert_error(WK_ERROR_MEMORY, "memory limit");
}

TEST(what_json_cannot_hold_is_refused_before_anything_is_written) {
    const char *const cases[][3] = {
        {"__metadata__", "", "for itself"}, {"gr\xf6n", "", "UTF-8"}, {"t", "gr\xf6n", "UTF-8"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        wk_state *state = wk_state_new();
        wk_state_add_text(state, NULL, cases[i][0], cases[i][1]);
        wk_checkpoint_save(state, PATH, NULL);
        assert_error(WK_ERROR_ARGUMENT, cases[i][2]);
        wk_state_free(state);
    }
    ck_assert_str_eq(folder_listing("."), "");
}
