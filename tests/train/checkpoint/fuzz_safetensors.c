/* libFuzzer's target for the safetensors reader. What can be read must also load, into the state that reading made. */
#include "tests/fuzz/fuzz.h"

static void read_every_way(const char *path) {
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.memory_limit = 16 << 20;
    wk_checkpoint *file = wk_checkpoint_open(path, &options);
    bool is_whole = wk_checkpoint_verify(file) == WK_OK;
    wk_checkpoint_close(file);
    fuzz_require(is_whole || wk_error_message()[0]);
    wk_error_clear();

    wk_state *state = wk_checkpoint_read(path, &options);
    fuzz_require((state != NULL) == is_whole || wk_error() == WK_ERROR_MEMORY);
    fuzz_require(!state || wk_checkpoint_load(state, path, &options) == WK_OK);
    wk_state_free(state);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* Any other file might go to HDF5, whose parser is not ours. */
    bool is_safetensors = size > sizeof(uint64_t) && data[sizeof(uint64_t)] == '{' && data[3] != 'F';
    return is_safetensors ? fuzz_file(data, size, read_every_way) : 0;
}
