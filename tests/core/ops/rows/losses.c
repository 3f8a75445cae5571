/* Rows for losses.h. */
#include "tests/core/ops/table.h"

OP(cross_entropy, FRESH,
   (T(a), T(b), &(wk_cross_entropy_options){sizeof(wk_cross_entropy_options), INT(c), T(d), INT(e), REAL(f)}),
   "F.cross_entropy(a, b, d, reduction=('mean', 'sum', 'none')[c], ignore_index=e, label_smoothing=f)",
   "[4,3] below3[4] 0 none -100 0; [4,3] i64[4]=0,1,2,1 0 const.pos[3] 1 0.25; [4,3] below3[4] 1 const.pos[3] -100 0;"
   "[3,3] i64[3]=2,-100,0 2 none -100 0.25; [3,3] u8[3]=2,1,0 0 none -100 0; [3] below3[] 0 none -100 0;"
   "[3] below3[] 2 const.pos[3] -100 0.5; [2,3,2] below3[2,2] 0 const.pos[3] 0 0.25;"
   "[2,3,1,2] below3[2,1,2] 2 none -100 0; [0,3] below3[0] 0 none -100 0; [0,3] below3[0] 1 none -100 0;"
   "[2,2]=1,2,3,4 i64[2]=1,1 0 none 1 0; [2,3]=1024,1016,-inf,-1024,0,2 i64[2]=1,0 2 none -100 0;"
   "large: [130,517] below97[130] 0 const.pos[517] 5 0.125; large: [3,11,35] below11[3,35] 2 none -100 0;"
   "refused: [2,3] i64[2]=0,3 0 none -100 0; refused: [2,3] i64[2]=-1,0 0 none -100 0;"
   "refused: [2,3] below3[3] 0 none -100 0; refused: [2,3] below3[2] 0 const[2] -100 0;"
   "refused: [2,3] below3[2] 0 none -100 1.5; refused: [2,3] below3[2] 3 none -100 0; refused: [2,3] [2] 0 none -100 0;"
   "stricter: [2,3] pos[2,3] 0 none -100 0",
   .gradient = GRADIENT_FIRST_ORDER, .saves_more = true);
