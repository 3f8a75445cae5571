/* Fuzzes the IDX reader, and through it the handling of gzip. */
#include "tests/fuzz/fuzz.h"

static void read_idx(const char *path) {
    wk_tensor *whole = wk_read_idx(path);
    fuzz_compare_rows(whole, wk_idx_dataset(path, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_file(data, size, read_idx);
}
