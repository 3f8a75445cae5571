/* Rows for embedding.h. */
#include <math.h>
#include <wick/embedding.h>

#include "tests/core/ops/table.h"

/* PyTorch takes no uint8 indices, so it saves a converted copy where Wick saves the tensor itself. */
OP(embedding, FRESH, (T(a), T(b), REAL(c) < INFINITY ? INT(c) : WK_NO_PADDING_IDX),
   "F.embedding(a.long() if a.dtype == torch.uint8 else a, b, c if c < math.inf else None)",
   "i64[4]=2,0,2,2 [4,3] inf; below3[2,3] [3,2] inf; u8[3]=1,0,1 [2,2] inf; below3[] [3,2] inf; below3[0,2] [3,2] inf;"
   "below3[2] [3,0] inf; i64[3]=1,2,1 [3,2]=1,2,3,4,5,6 1; u8[2]=2,0 [3,1]=1,2,3 -1;"
   "large: below97[130,5] [101,517] 5;"
   "refused: i64[2]=0,3 [3,2] inf; refused: i64[1]=-1 [3,2] inf; refused: below3[2] [3] inf; refused: below3[2] [3,2] "
   "3;"
   "refused: below3[2] [3,2] -4; refused: f32[1]=0 [3,2] inf",
   .saves_more = true);
