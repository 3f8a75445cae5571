/* The frame around one input of any fuzzer. */
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMORY_LIMIT = 64 << 20 };

void fuzz_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s does not hold. %s\n", file, line, condition, wk_error_message());
    abort();
}

int fuzz_file(const uint8_t *data, size_t size, void (*read)(const char *path)) {
    int descriptor = memfd_create("input", 0);
    fuzz_require(descriptor >= 0 && write(descriptor, data, size) == (ssize_t)size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);

    wk_set_num_threads(1);
    wk_memory_set_limit(WK_CPU, MEMORY_LIMIT);
    wk_scope scope = wk_scope_begin();
    size_t live = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    read(path);
    wk_scope_end(scope, NULL);
    fuzz_require(!wk_error() || wk_error_message()[0]);
    wk_error_clear();
    fuzz_require(wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES) == live);
    close(descriptor);
    return 0;
}

void fuzz_compare_rows(wk_tensor *whole, wk_dataset *dataset) {
    if (!whole || !dataset || wk_numel(whole) == 0) {
        return;
    }
    int64_t last = wk_size(whole, 0) - 1;
    size_t row_bytes = (size_t)(wk_numel(whole) / wk_size(whole, 0)) * wk_dtype_size(wk_dtype_of(whole));
    fuzz_require(wk_dataset_len(dataset) == last + 1);
    for (int64_t row = 0; row <= last; row += last ? last : 1) {
        wk_tensor *read = wk_dataset_batch(dataset, row, row + 1).inputs;
        fuzz_require(read || wk_error() == WK_ERROR_MEMORY);
        fuzz_require(!read || !memcmp(wk_data_ptr(read), (char *)wk_data_ptr(whole) + row * row_bytes, row_bytes));
    }
}
