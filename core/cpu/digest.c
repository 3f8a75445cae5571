/* A hash of an array's bits. */
#include <string.h>

#include "core/backend/digest.h"
#include "core/cpu/kernels.h"

static uint64_t digest_run(const char *data, size_t start, size_t bytes) {
    uint64_t sum = 0;
    size_t done = 0;
    for (uint64_t word; done + sizeof word <= bytes; done += sizeof word) {
        memcpy(&word, data + start + done, sizeof word);
        sum += wki_digest_share(word, start + done);
    }
    uint64_t rest = 0;
    memcpy(&rest, data + start + done, bytes - done);
    return sum + wki_digest_share(rest, ~(uint64_t)(start + done));
}

/* Dimensions that continue one another in memory form one run, and the others are stepped through. */
wk_status wki_cpu_digest(uint64_t *out, const wki_array *in) {
    *out = 0;
    if (wki_array_numel(in) == 0) {
        return WK_OK;
    }
    int64_t sizes[WK_MAX_RANK] = {0};
    for (int d = 0; d < in->rank; d++) {
        sizes[d] = in->strides[d] ? in->sizes[d] : 1;
    }
    int64_t run = 1;
    for (int pass = 0; pass < in->rank; pass++) {
        for (int d = 0; d < in->rank; d++) {
            if (in->strides[d] == run) {
                run *= sizes[d];
                sizes[d] = 1;
            }
        }
    }
    size_t element = wk_dtype_size(in->dtype);
    int64_t runs = 1;
    for (int d = 0; d < in->rank; d++) {
        runs *= sizes[d];
    }
    for (int64_t r = 0; r < runs; r++) {
        int64_t position = 0;
        for (int64_t d = 0, rest = r; d < in->rank; rest /= sizes[d++]) {
            position += rest % sizes[d] * in->strides[d];
        }
        *out += digest_run(in->data, (size_t)position * element, (size_t)run * element);
    }
    return WK_OK;
}
