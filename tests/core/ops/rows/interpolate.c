/* Rows for interpolate.h. */
#include "tests/core/ops/table.h"

OP(interpolate, FRESH, (T(a), INTS(b), INT(c), INT(d)),
   "F.interpolate(a, b * (a.dim() - 2) if len(b) == 1 else b, align_corners=bool(d) if c or d else None, "
   "mode=('nearest', ('linear', 'bilinear', 'trilinear')[a.dim() - 3])[c])",
   "f64[1,2,3] (7) 0 0; f64[1,1,2,3] (4,2) 0 0; u8[1,1,2,2] (4) 0 0; const.bf16[1,1,2,2,2] (3) 0 0; [1,2,3] (7) 1 0;"
   "f64[2,1,2,3] (4,2) 1 0; f64[1,1,3,2] (5,1) 1 1; [1,1,2,2,2] (3) 1 1; f64[0,1,2] (4) 1 0;"
   "large: f32[2,3,9,14] (20,11) 1 0; large: f32[2,3,9,14] (18,28) 0 0; refused: [2,3] (2) 0 0; refused: [1,1,2] (0) 0 "
   "0;"
   "refused: [1,1,0] (2) 0 0; refused: [1,1,2] (2,2) 0 0; refused: [1,1,2] (2) 0 1; refused: [1,1,2] (2) 2 0;"
   "stricter: u8[1,1,2,2] (4) 1 0");
