/* Rows for convolution.h. */
#include <wick/convolution.h>

#include "tests/core/ops/table.h"

/* After the three tensors come the stride, the padding, the dilation, the groups, and last same_padding or, if
 * transposed, the output padding. */
#define OPTIONS(output_padding, same) \
    &(wk_conv_options) { \
        sizeof(wk_conv_options), INTS(d), INTS(e), INTS(f), output_padding, same, INT(g) \
    }

/* PyTorch convolves integers on the CPU alone, and Wick on no device. finfo refuses them. */
#define FLOATS_ONLY "torch.finfo(a.dtype) and "

OP(conv1d, FRESH_OUT, (T(a), T(b), T(c), OPTIONS(WK_INTS(0), INT(h))),
   FLOATS_ONLY "F.conv1d(a, b, c, d, 'same' if h else e, f, g)",
   "[2,2,4] [3,2,2] [3] (1) (0) (1) 1 0; [2,7] [2,1,3] none (2) (2) (2) 2 0; [1,1,4] [2,1,4] [2] (1) (0) (1) 1 1;"
   "[0,2,4] [3,2,2] [3] (1) (0) (1) 1 0; large: [2,5,700] [19,5,3] [19] (1) (64) (64) 1 0;"
   "refused: [1,2,3,4] [3,2,2] none (1) (0) (1) 1 0; refused: [1,2,4] [3,2,2,2] none (1) (0) (1) 1 0;"
   "refused: [1,2,4] [3,2,2] none (1,1) (0) (1) 1 0",
   .saves_more = true);

OP(conv2d, FRESH_OUT, (T(a), T(b), T(c), OPTIONS(WK_INTS(0), INT(h))),
   FLOATS_ONLY "F.conv2d(a, b, c, d, 'same' if h else e, f, g)",
   "mixed: [2,2,2,3] [2,2,2,2] [2] (1) (0,1) (1) 1 0; [1,1,5,4] [2,1,3,2] none (2,1) (1,0) (1,2) 1 0;"
   "[1,4,2,2] [2,2,1,2] [2] (1) (0) (1) 2 0; [3,3,3] [3,1,2,2] [3] (2) (1) (1) 3 0;"
   "[1,2,3,3] [2,2,1,1] none (2) (0) (1) 1 0; [1,1,3,3] [1,1,2,3] [1] (1) (0) (1,2) 1 1;"
   "[0,2,3,3] [3,2,2,2] [3] (1) (0) (1) 1 0;"
   "large: [3,5,21,19] [19,5,3,3] [19] (1) (1) (1) 1 0; large: [2,18,13,13] [18,1,3,3] [18] (2) (1) (1) 18 0;"
   "refused: [3,3] [1,1,1,1] none (1) (0) (1) 1 0; refused: [1,2,3,3] [2,3,1,1] none (1) (0) (1) 1 0;"
   "refused: [1,2,3,3] [3,1,1,1] none (1) (0) (1) 2 0; refused: [1,1,3,3] [2,1,1,1] [3] (1) (0) (1) 1 0;"
   "refused: [1,1,3,3] [1,1,2,4] none (1) (0) (1) 1 0; refused: [1,1,3,3] [1,1,2,2] none (1) (0) (3) 1 0;"
   "refused: [1,1,3,3] [1,1,0,2] none (1) (0) (1) 1 0; refused: [1,1,3,3] [1,1,2,2] none (0) (0) (1) 1 0;"
   "refused: [1,1,3,3] [1,1,2,2] none (1) (-1) (1) 1 0; refused: [1,1,3,3] [1,1,2,2] none (1) (0) (0) 1 0;"
   "refused: [1,1,3,3] [1,1,2,2] none (1) (0) (1) 0 0; refused: [1,1,3,3] [1,1,2,2] none (2) (0) (1) 1 1",
   .saves_more = true);

OP(conv_transpose1d, FRESH_OUT, (T(a), T(b), T(c), OPTIONS(INTS(h), false)),
   FLOATS_ONLY "F.conv_transpose1d(a, b, c, d, e, h, g, f)",
   "[2,2,3] [2,3,2] [3] (1) (0) (1) 1 (0); [2,3] [2,2,3] [4] (3) (1) (2) 2 (2); [1,1,3] [1,1,2] none (1) (0) (2) 1 (1);"
   "refused: [1,2,3] [3,2,2] none (1) (0) (1) 1 (0); refused: [1,1,3] [1,1,2] none (2) (0) (2) 1 (2)",
   .saves_more = true);

OP(conv_transpose2d, FRESH_OUT, (T(a), T(b), T(c), OPTIONS(INTS(h), false)),
   FLOATS_ONLY "F.conv_transpose2d(a, b, c, d, e, h, g, f)",
   "mixed: [2,2,2,2] [2,1,2,2] [1] (1) (0) (1) 1 (0); [1,1,2,3] [1,2,3,2] [2] (2,1) (1,0) (1,2) 1 (1,0);"
   "[2,2,2] [2,1,1,2] none (2) (0) (2) 2 (0); [0,2,2,2] [2,3,2,2] [3] (2) (0) (1) 1 (0);"
   "large: [3,7,11,9] [7,18,4,4] [18] (2) (1) (1) 1 (0);"
   "refused: [1,2,2,2] [2,3,2,2] [2] (1) (0) (1) 1 (0); refused: [1,1,2,2] [1,1,2,2] none (1) (2) (1) 1 (0);"
   "refused: [1,1,2,2] [1,1,2,2] none (2) (0) (1) 1 (-1)",
   .saves_more = true);
