// The headers and their macros from C++, with sizes known only at run time, against the shared library.
#include <cstdio>
#include <wick/wick.h>

int main(int argc, char **) {
    size_t rows = static_cast<size_t>(argc) + 1;
    wk_scope scope = wk_scope_begin();
    wk_tensor *x = wk_requires_grad_(wk_ones(WK_INTS(rows, 3), WK_F32, WK_CPU), true);
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    wk_autograd_backward(WK_TENSORS(wk_sum_dims(wk_cat(WK_TENSORS(x, x), 0), WK_NO_DIMS, false)), WK_NO_TENSORS,
                         &options);
    double total = wk_item(wk_sum(wk_grad(x)));
    wk_scope_end(scope, nullptr);
    std::printf("%g %s\n", total, wk_error_message());
    return total == 6.0 * static_cast<double>(rows) ? 0 : 1;
}
