/* Fuzzes the .npy reader. */
#include "tests/fuzz/fuzz.h"

static void read_npy(const char *path) {
    wk_tensor *whole = wk_read_npy(path);
    fuzz_compare_rows(whole, wk_npy_dataset(path, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_file(data, size, read_npy);
}
