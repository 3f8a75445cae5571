/* Fuzzes the reader of token files, in each format. */
#include "tests/fuzz/fuzz.h"

static void read_tokens(const char *path) {
    for (int format = WK_TOKENS_AUTO; format <= WK_TOKENS_UINT32; format++) {
        wk_token_options options = WK_TOKEN_DEFAULTS;
        options.format = (wk_token_format)format;
        options.stride = format;
        wk_dataset *windows = wk_token_dataset(path, 3, &options);
        int64_t length = wk_dataset_len(windows);
        wk_batch last = wk_dataset_batch(windows, length - 1, length);
        if (last.inputs) {
            const int64_t *inputs = wk_data_ptr(last.inputs);
            const int64_t *targets = wk_data_ptr(last.targets);
            fuzz_require(inputs[1] == targets[0] && inputs[2] == targets[1]);
        }
        wk_error_clear();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_file(data, size, read_tokens);
}
