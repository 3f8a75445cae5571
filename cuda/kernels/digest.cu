/* Hashes of arrays, taken and compared on the device. */
#include "core/backend/digest.h"
#include "cuda/call.cuh"

namespace {

/* Integers add to the same sum in any order, so an atomic does not keep runs from repeating. */
template <typename Word>
__global__ void __launch_bounds__(BLOCK)
    add_shares(unsigned long long *digest, const Word *words, const __grid_constant__ Layout<1> layout) {
    unsigned long long sum = 0;
    for (int64_t i = grid_thread(); i < layout.count; i += grid_threads()) {
        sum += wki_digest_share(words[layout.at(i)[0]], i);
    }
    sum = block_reduce(sum, Sum());
    if (threadIdx.x == 0) {
        atomicAdd(digest, sum);
    }
}

__global__ void compare(const uint64_t *expected, const uint64_t *found, Fault fault) {
    if (*expected != *found) {
        fault.raise(0, 0, 0);
    }
}

void hash(Call &call, uint64_t *digest, const wki_array &in) {
    Layout<1> layout = layout_of(in, ALL_DIMS, MEMORY_ORDER, in);
    auto add = [&](auto word) {
        call.launch(add_shares<decltype(word)>, call.cover(layout.count),
                    reinterpret_cast<unsigned long long *>(digest), static_cast<const decltype(word) *>(in.data),
                    layout);
    };
    call.clear(digest, sizeof *digest);
    switch (element_size(in.dtype)) {
    case 1:
        return add(uint8_t());
    case 2:
        return add(uint16_t());
    case 4:
        return add(uint32_t());
    default:
        return add(uint64_t());
    }
}

} // namespace

wk_status wki_cuda_digest(uint64_t *out, const wki_array *in) {
    Call call(*in);
    hash(call, out, *in);
    return call.status;
}

wk_status wki_cuda_check_digest(const uint64_t *expected, const wki_array *in) {
    Call call(*in);
    uint64_t *found = call.allocate<uint64_t>(1);
    Fault fault = call.fault(WK_ERROR_AUTOGRAD,
                             "the function under activation_checkpoint computed something else when it ran again. What "
                             "it depends on, modes and freezing included, must stay as it is until backward.");
    hash(call, found, *in);
    call.launch(compare, {1, 1}, expected, found, fault);
    return call.status;
}
