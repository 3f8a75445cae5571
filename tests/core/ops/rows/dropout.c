/* Rows for dropout.h. */
#include <wick/dropout.h>

#include "tests/core/ops/table.h"

/* PyTorch applies the mask that Philox gives for the table's seed, so these hold every device to the same mask. */
#define ARGUMENTS (T(a), REAL(b), true, GENERATOR)

OP(dropout, FRESH_IN_PLACE, ARGUMENTS, "dropout(a, b)",
   "[2,3] 0.5; [3,5] 0.25; [2,3] 1; [] 0.125; [0,3] 0.5; edge[8] 0.5; large: [130,517] 0.1; refused: [2] 1.5;"
   "refused: [2] -0.5; refused: [2] nan; refused: i64[2] 0.5");
OP(dropout1d, FRESH_IN_PLACE, ARGUMENTS, "dropout(a, b, {2: 1, 3: 2}.get(a.dim(), ''))",
   "[2,3,2] 0.5; [5,2] 0.5; [0,3,2] 0.5; refused: [2,3,2] 2; refused: [3] 0.5; refused: [1,2,2,2] 0.5");
OP(dropout2d, FRESH_IN_PLACE, ARGUMENTS, "dropout(a, b, 2)",
   "[2,3,1,2] 0.5; [2,3,2] 0.75; large: [9,17,5,7] 0.25; stricter: [2,3] 0.5");
OP(dropout3d, FRESH_IN_PLACE, ARGUMENTS, "dropout(a, b, a.dim() - 3)",
   "[2,2,2,1,2] 0.5; [5,1,2,1] 0.5; stricter: [2,3,2] 0.5");
