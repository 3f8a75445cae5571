/* The vectorised checksum against its definition. hdf5_layout.c holds it against HDF5's own. */
#include "train/checkpoint/fletcher32.h"

#include "tests/support/test.h"

static uint32_t by_definition(const unsigned char *data, size_t size) {
    uint32_t sums[2] = {0, 0};
    for (size_t i = 0; i < size; i += 2) {
        sums[0] += (uint32_t)data[i] << 8 | (i + 1 < size ? data[i + 1] : 0);
        sums[0] = (sums[0] & 0xffff) + (sums[0] >> 16);
        sums[1] += sums[0];
        sums[1] = (sums[1] & 0xffff) + (sums[1] >> 16);
    }
    return sums[1] << 16 | sums[0];
}

TEST_EACH(fletcher32_follows_its_definition_at_any_size_and_split, 3) {
    static unsigned char data[20000];
    for (size_t i = 0; i < sizeof data; i++) {
        data[i] = _i == 0 ? 0 : _i == 1 ? 0xff : (unsigned char)wk_generator_next(NULL);
    }
    for (size_t size = 0; size < sizeof data; size += size < 70 ? 1 : 997) {
        uint32_t expected = by_definition(data, size);
        ck_assert_uint_eq(wki_fletcher32_of(data, size), expected);
        wki_fletcher32 parts = {0};
        wki_fletcher32_add(&parts, data, size / 3);
        wki_fletcher32_add(&parts, data, 0);
        wki_fletcher32_add(&parts, data + size / 3, size - size / 3);
        ck_assert_uint_eq(wki_fletcher32_end(parts), expected);
    }
}
