/* Rows for pooling.h. A sample's lists are the kernel's size, the stride, the padding and, for a maximum, the dilation.
 */
#include <wick/pooling.h>

#include "tests/core/ops/table.h"

#define MAX_POOL \
    T(a), INTS(b), &(wk_max_pool_options) { \
        sizeof(wk_max_pool_options), INT(f), false, INTS(c), INTS(d), INTS(e) \
    }

OP(max_pool1d, FRESH, (MAX_POOL), "F.max_pool1d(a, b, c, d, e, bool(f))",
   "[2,2,5] (2) () (0) (1) 0; [2,7] (3) (2) (1) (2) 1; large: [3,5,301] (3) (2) (1) (1) 0;"
   "refused: [5] (2) () (0) (1) 0; refused: [1,2,5] (2,2) () (0) (1) 0; stricter: [1,2,2] (2) (1) (1) (3) 0");
OP(max_pool2d, FRESH, (MAX_POOL), "F.max_pool2d(a, b, c, d, e, bool(f))",
   "[1,2,4,5] (3) (2) (1) (1) 0; [2,3,4] (2) () (0) (1) 1; [0,2,4,4] (2) () (0) (1) 0;"
   "ties[1,2,4,4] (2,3) (1) (1) (1) 0; large: [1,16,45,47] (3) (2) (1) (1) 0;"
   "refused: [4,4] (2) () (0) (1) 0; refused: [1,4,4] (5) () (0) (1) 0; refused: [1,4,4] (2) () (2) (1) 0;"
   "refused: [1,4,4] (0) () (0) (1) 0; refused: [1,4,4] (2) (0) (0) (1) 0; refused: [1,4,4] (2) () (-1) (1) 0;"
   "refused: [1,4,4] (2) () (0) (0) 0; refused: [1,4,4] (2,2,2) () (0) (1) 0; refused: [1,1,0,4] (2) () (1) (1) 0");
OP(max_pool1d_with_indices, FRESH, (MAX_POOL, RESULT(1)), "F.max_pool1d(a, b, c, d, e, bool(f), True)",
   "[1,2,6] (3) (1) (1) (1) 0; edge[2,9] (2) (1) (0) (1) 0; large: [1,130,45] (4) (3) (2) (2) 1;"
   "refused: [1,2,3] (4) () (0) (1) 0");
OP(max_pool2d_with_indices, FRESH, (MAX_POOL, RESULT(1)), "F.max_pool2d(a, b, c, d, e, bool(f), True)",
   "[2,1,5,4] (2,3) (2,1) (1,0) (2,1) 1; [1,2,2] (3) (2) (0) (1) 1; edge[1,2,3,5] (2) (1) (0) (1) 0;"
   "[1,2,4]=nan,1,-inf,-inf,nan,2,-inf,-inf (2) () (0) (1) 0; ties[2,3,3] (2) (1) (1) (1) 0;"
   "large: [1,9,13,23] (3,2) (1) (1) (1,2) 0; refused: [1,1,1,4,4] (2) () (0) (1) 0");

#define AVG_POOL(divisor) \
    T(a), INTS(b), &(wk_avg_pool_options) { \
        sizeof(wk_avg_pool_options), INT(e), INT(f), INTS(c), INTS(d), divisor \
    }

OP(avg_pool1d, FRESH, (AVG_POOL(0)), "F.avg_pool1d(a, b, c, d, bool(e), bool(f))",
   "[2,2,5] (2) () (0) 0 1; [2,6] (3) (2) (1) 1 1; [2,6] (3) (2) (1) 1 0; large: [2,3,301] (70) (3) (9) 1 0;"
   "refused: [5] (2) () (0) 0 1; refused: [2,5] (3) () (2) 0 1");
OP(avg_pool2d, FRESH, (AVG_POOL(INT(g))), "F.avg_pool2d(a, b, c, d, bool(e), bool(f), g or None)",
   "[1,2,4,4] (3) (2) (1) 1 1 0; [2,3,4] (2,3) (1,2) (1) 0 0 0; [2,1,3,3] (2) () (0) 1 1 -3; [2,2,2] (3) (2) (1) 0 1 0;"
   "[1,5,5] (1) (3) (0) 1 1 0; [0,2,4,4] (2) () (0) 0 1 0; large: [1,8,21,41] (3) (2) (1) 1 0 0;"
   "large: [1,9,13,23] (3) (1) (1) 0 1 0; refused: [1,4,4] (5) () (0) 0 1 0; refused: [1,4,4] (2) (-1) (0) 0 1 0");

/* PyTorch spells -1 as None. */
#define SIZES "[None if n == -1 else n for n in b * (2 // len(b))]"

OP(adaptive_avg_pool1d, FRESH, (T(a), INTS(b)), "F.adaptive_avg_pool1d(a, b)",
   "[2,2,5] (3); [2,3] (5); [1,2,4] (1); large: [3,9,301] (17); refused: [5] (2); refused: [2,5] (2,2)");
OP(adaptive_avg_pool2d, FRESH, (T(a), INTS(b)), "F.adaptive_avg_pool2d(a, " SIZES ")",
   "[2,2,2,3] (1); [2,5,4] (3,2); [1,2,2,3] (-1,4); [0,2,3,3] (2); f64[1,2,3,3] (0,2); large: [2,3,37,41] (1);"
   "large: [1,9,23,29] (7,5); refused: [3,3] (2); refused: [1,3,3] (-2); refused: [1,2,0,3] (2)");
OP(adaptive_max_pool1d, FRESH, (T(a), INTS(b)), "F.adaptive_max_pool1d(a, b)", "[2,2,5] (3); refused: [5] (2)");
OP(adaptive_max_pool2d, FRESH, (T(a), INTS(b)), "F.adaptive_max_pool2d(a, " SIZES ")",
   "[1,2,5,4] (2,3); [2,2,3] (1); large: [2,8,21,23] (1); refused: [1,2,0,3] (2)");
OP(adaptive_max_pool1d_with_indices, FRESH, (T(a), INTS(b), RESULT(1)), "F.adaptive_max_pool1d(a, b, True)",
   "[2,3] (5); ties[1,2,7] (3); refused: [2,5] (2,2)");
OP(adaptive_max_pool2d_with_indices, FRESH, (T(a), INTS(b), RESULT(1)), "F.adaptive_max_pool2d(a, " SIZES ", True)",
   "[2,1,3,5] (-1,2); edge[2,3,5] (2); large: [1,9,23,29] (7,5); refused: [3,3] (2)");
