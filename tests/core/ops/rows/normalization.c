/* Rows for normalization.h. */
#include <wick/normalization.h>

#include "tests/core/ops/table.h"

OP(layer_norm, FRESH_OUT, (T(a), INTS(b), T(c), T(d), REAL(e)), "F.layer_norm(a, b, c, d, e)",
   "mixed: [3,4] (4) [4] [4] 0.001; [2,2,3] (2,3) [2,3] none 0.5; [5] (5) none none 0; [2,1,3] (3) none [3] 0.001;"
   "[2,1] (1) [1] [1] 0.25; [0,3] (3) [3] [3] 0.001; [2,0] (0) [0] none 0.001;"
   "large: [35,517] (517) [517] [517] 0.001; large: [3,5,64] (64) [64] none 0.001;"
   "refused: [2,3] (2) none none 0.001; refused: [3] (1,3) none none 0.001; refused: [2,3] () none none 0.001;"
   "refused: [2,3] (3) [2] none 0.001; refused: [2,3] (3) none [1,3] 0.001; stricter: [2,3] (3) none none -1");
OP(rms_norm, FRESH_OUT, (T(a), INTS(b), T(c), REAL(d)), "F.rms_norm(a, b, c, None if d == -1 else d)",
   "[3,4] (4) [4] 0.001; [2,2,3] (2,3) [2,3] -1;  [5] (5) none 0; [0,3] (3) [3] 0.001;"
   "large: [35,517] (517) [517] 0.001;"
   "refused: [2,3] (2) none 0.001; refused: [2,3] (3) [2] 0.001; stricter: [2,3] (3) none -2;"
   "stricter: [2,3] (3) i64[3] 0.001",
   .saves_more = true);
OP(group_norm, FRESH_OUT, (T(a), INT(b), T(c), T(d), REAL(e)), "F.group_norm(a, b, c, d, e)",
   "mixed: [2,4,2] 2 [4] [4] 0.001; [1,2,2,3] 1 [2] none 0.5; [2,6] 2 none [6] 0.001; [2,2,3] 2 none none 0;"
   "[0,4,2] 2 [4] [4] 0.001; large: [3,12,7,11] 4 [12] [12] 0.001; large: [1,8,64,67] 1 [8] [8] 0.001;"
   "refused: [2,4,2] 3 none none 0.001; refused: [4] 2 none none 0.001; refused: [2,4,2] -2 none none 0.001;"
   "refused: [2,4,2] 2 [2] none 0.001");
OP(instance_norm, FRESH_OUT, (T(a), T(b), T(c), T(d), T(e), INT(f), REAL(g), REAL(h)),
   "F.instance_norm(a, b, c, d, e, bool(f), g, h)",
   "mixed: [2,2,3] none none [2] [2] 1 0.25 0.001; [1,2,2,2] none none none none 1 0.1 0.5;"
   "[2,2,3] running[2] running[2] [2] none 1 0.25 0; [2,2,0] none none [2] [2] 1 0.1 0.001;"
   "[2,2,3] running[2] running[2] [2] [2] 0 0.1 0.001; large: [3,8,19,23] running[8] running[8] [8] [8] 1 0.1 0.001;"
   "refused: [3,2] none none none none 1 0.1 0.001; refused: [3,2,1] running[2] running[2] none none 1 0.1 0.001;"
   "refused: [2,2,3] none none none none 0 0.1 0.001; refused: [2,2,3] running[3] running[3] none none 1 0.1 0.001;"
   "refused: [2,2,3] none none [3] none 1 0.1 0.001",
   .saves_more = true);

OP(normalize, FRESH, (T(a), REAL(b), INT(c), REAL(d)), "F.normalize(a, b, c, d)",
   "[2,3] 2 1 1e-12; [2,3] 1 0 1e-12; [3] inf -1 1e-12; [2,3] 2 1 100; const[2]=0,0 2 0 1e-12; [0,3] 2 1 1e-12;"
   "large: [5,67] 2 1 1e-12; refused: [2] 2 1 1e-12; stricter: [2] 2 0 -1");
OP(cosine_similarity, FRESH, (T(a), T(b), INT(c), REAL(d)), "F.cosine_similarity(a, b, c, d)",
   "[2,3] [2,3] 1 1e-8; [2,3] [3] -1 1e-8; [2,3] [2,1] 1 1e-8; const[2]=0,0 [2] 0 1e-8; [0,3] [3] 1 1e-8;"
   "large: [5,67] [5,67] 1 1e-8; refused: [2] [3] 0 1e-8; refused: [2] [2] 1 1e-8; refused: [2] [2] 0 -1");
