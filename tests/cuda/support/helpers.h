/* What a test of the CUDA back end includes. In its suite, WK_CUDA(0) and WK_CUDA(1) are simulated devices. */
#ifndef WICK_TESTS_CUDA_SUPPORT_HELPERS_H
#define WICK_TESTS_CUDA_SUPPORT_HELPERS_H

#include "tests/cuda/sim/sim.h"
#include "tests/support/test.h"
#include "tests/support/twin.h"

#define GPU WK_CUDA(0)

/* Calls `function` on twins of the inputs, on the CPU and on the GPU, from one seed, and runs backward if the result
 * requires grad. Results, gradients and the inputs afterwards must differ by at most tolerance * (1 + the tensor's
 * largest magnitude), and a second call on the GPU must give the same bits.
 *
 * In the reversed order, if this is the test's first use of CUDA, it turns the caching allocator off, so that each
 * tensor's bounds are checked. */
typedef wk_tensor *(*test_function)(wk_tensors inputs, void *user);
void test_assert_like_cpu(const char *file, int line, test_function function, wk_tensors inputs, void *user,
                          double tolerance);
#define assert_like_cpu(function, inputs, user, tolerance) \
    test_assert_like_cpu(__FILE__, __LINE__, function, inputs, user, tolerance)

#endif
