/* Linear layers whose weights are cut up among the ranks. Every rank holds the same loss, so gradients are not summed
 * where activations are. A column layer followed by a row layer costs one allreduce each way. */
#ifndef WICK_EXAMPLES_TENSOR_PARALLEL_LINEAR_H
#define WICK_EXAMPLES_TENSOR_PARALLEL_LINEAR_H

#include <wick/wick.h>

/* Each rank has all of x [..., in] and some outputs' weight [part, in] and bias [part], and gets [..., part]. */
wk_tensor *column_parallel_linear(wk_comm *comm, wk_tensor *x, wk_tensor *weight, wk_tensor *bias);

/* Each rank has some inputs, x [..., part], their weight [out, part] and all of the bias, and gets all of [..., out].
 */
wk_tensor *row_parallel_linear(wk_comm *comm, wk_tensor *x, wk_tensor *weight, wk_tensor *bias);

#endif
