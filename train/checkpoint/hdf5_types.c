/* Between HDF5's descriptions of types and the table of number types. */
#include "train/checkpoint/hdf5_codec.h"

static hid_t new_float(const wki_number_type *type) {
    if (type->size >= sizeof(float)) {
        return H5Tcopy(type->size == sizeof(float) ? H5T_IEEE_F32LE : H5T_IEEE_F64LE);
    }
    size_t bits = 8 * type->size;
    size_t exponent = (size_t)type->exponent_bits;
    size_t mantissa = bits - 1 - exponent;
    hid_t id = H5Tcopy(H5T_IEEE_F32LE);
    if (H5Tset_fields(id, bits - 1, mantissa, exponent, 0, mantissa) < 0 || H5Tset_precision(id, bits) < 0 ||
        H5Tset_size(id, type->size) < 0 || H5Tset_ebias(id, ((size_t)1 << (exponent - 1)) - 1) < 0) {
        wki_hdf5_release(id);
        return -1;
    }
    return id;
}

/* As h5py writes it. */
static hid_t new_bool(void) {
    hid_t id = H5Tenum_create(H5T_STD_I8LE);
    if (H5Tenum_insert(id, "FALSE", &(int8_t){0}) < 0 || H5Tenum_insert(id, "TRUE", &(int8_t){1}) < 0) {
        wki_hdf5_release(id);
        return -1;
    }
    return id;
}

hid_t wki_hdf5_new_type(const wki_number_type *type) {
    const hid_t integers[][2] = {{H5T_STD_U8LE, H5T_STD_I8LE},
                                 {H5T_STD_U16LE, H5T_STD_I16LE},
                                 {H5T_STD_U32LE, H5T_STD_I32LE},
                                 {H5T_STD_U64LE, H5T_STD_I64LE}};
    switch (type->kind) {
    case WKI_NUMBER_FLOAT:
        return new_float(type);
    case WKI_NUMBER_BOOL:
        return new_bool();
    default:
        return H5Tcopy(integers[__builtin_ctzl(type->size)][type->kind == WKI_NUMBER_SIGNED]);
    }
}

/* Whether `id` is `type`, in either byte order. */
static bool is_standard(hid_t id, const wki_number_type *type) {
    hid_t standard = type ? wki_hdf5_new_type(type) : -1;
    bool equal = standard > 0 && H5Tequal(id, standard) > 0;
    if (!equal && standard > 0 && type->kind != WKI_NUMBER_BOOL && H5Tset_order(standard, H5T_ORDER_BE) >= 0) {
        equal = H5Tequal(id, standard) > 0;
    }
    wki_hdf5_release(standard);
    return equal;
}

static void classify_number(wki_hdf5_dataset *dataset, hid_t id) {
    enum { WIDEST = 16 };
    bool is_float = H5Tget_class(id) == H5T_FLOAT;
    size_t size = H5Tget_size(id);
    size_t sign = 0, exponent_at = 0, exponent = 0, mantissa_at = 0, mantissa = 0;
    wki_number_kind kind = WKI_NUMBER_FLOAT;
    if (is_float) {
        H5Tget_fields(id, &sign, &exponent_at, &exponent, &mantissa_at, &mantissa);
    } else {
        kind = H5Tget_sign(id) == H5T_SGN_NONE ? WKI_NUMBER_UNSIGNED : WKI_NUMBER_SIGNED;
    }
    const wki_number_type *type = wki_number_type_find(kind, size, (int)exponent);
    if (size == dataset->element_bytes && is_standard(id, type)) {
        dataset->type = type;
        dataset->type_name = type->name;
        dataset->is_swapped = H5Tget_order(id) == H5T_ORDER_BE;
        return;
    }
    /* A long double, or a 12-bit integer. HDF5 converts it without checking that its fields lie inside it. */
    size_t bits = 8 * size;
    size_t precision = H5Tget_precision(id);
    bool is_sound = size == dataset->element_bytes && size <= WIDEST && precision > 0 &&
                    (size_t)H5Tget_offset(id) + precision <= bits;
    if (is_float) {
        is_sound = is_sound && sign < bits && exponent > 0 && exponent < 32 && exponent_at + exponent <= bits &&
                   mantissa > 0 && mantissa_at + mantissa <= bits && H5Tget_order(id) != H5T_ORDER_VAX;
    }
    dataset->type_name = is_float ? "unusual float" : "unusual integer";
    if (is_sound && (is_float || precision < 64) && id == dataset->type_id) {
        dataset->type = wki_number_type_of(is_float ? WK_F64 : WK_I64);
        dataset->is_unusual = true;
    }
}

static void classify_enum(wki_hdf5_dataset *dataset) {
    const wki_number_type *truth = wki_number_type_of(WK_BOOL);
    if (is_standard(dataset->type_id, truth)) {
        dataset->type = truth;
        dataset->type_name = truth->name;
        return;
    }
    hid_t base = H5Tget_super(dataset->type_id);
    if (H5Tget_class(base) == H5T_INTEGER) {
        classify_number(dataset, base);
    }
    wki_hdf5_release(base);
}

void wki_hdf5_classify(wki_hdf5_dataset *dataset) {
    dataset->type_name = "neither number nor text";
    dataset->element_bytes = H5Tget_size(dataset->type_id);
    switch (H5Tget_class(dataset->type_id)) {
    case H5T_INTEGER:
    case H5T_FLOAT:
        classify_number(dataset, dataset->type_id);
        break;
    case H5T_ENUM:
        classify_enum(dataset);
        break;
    case H5T_STRING:
        dataset->is_text = wki_shape_count(dataset->shape) == 1;
        dataset->type_name = dataset->is_text ? "text" : "array of texts";
        break;
    case H5T_COMPOUND:
        dataset->type_name = "compound";
        break;
    default:
        break;
    }
}

wk_status wki_hdf5_convert(const wki_hdf5_dataset *dataset, void *data, size_t count) {
    if (dataset->is_unusual) {
        hid_t wide = dataset->type->dtype == WK_F64 ? H5T_IEEE_F64LE : H5T_STD_I64LE;
        herr_t result = H5Tconvert(dataset->type_id, wide, count, data, NULL, H5P_DEFAULT);
        return result < 0 ? wki_hdf5_fail(dataset->file, dataset->name) : WK_OK;
    }
    if (dataset->is_swapped) {
        wki_swap_bytes(data, count, dataset->element_bytes);
    }
    return wki_widen(dataset->type, data, count) ? WK_OK : wki_input_beyond_int64(dataset->file->input, dataset->name);
}
