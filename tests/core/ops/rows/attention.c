/* Rows for attention.h. tests/core/cpu/attention.c has the sizes that take several blocks. */
#include <wick/attention.h>

#include "tests/core/ops/table.h"

OP(scaled_dot_product_attention, FRESH,
   (T(a), T(b), T(c),
    &(wk_attention_options){sizeof(wk_attention_options), T(d), REAL(h), INT(e), INT(f), REAL(g), GENERATOR}),
   "attention(a, b, c, d, h, dropout, is_causal=bool(e), scale=None if g != g else g, enable_gqa=bool(f))",
   "[2,2,3,2] [2,2,3,2] [2,2,3,2] none 1 0 nan 0; [3,2] [4,2] [4,3] none 0 0 0.25 0;"
   "[3,2] [2,2] [2,1] none 1 0 nan 0; [2,2,2] [2,3,2] [2,3,1] [2,3] 0 0 nan 0;"
   "[2,1,2,2] [2,1,3,2] [2,1,3,1] [2,1,1,3] 0 0 -0.5 0; [2,2] [3,2] [3,2] bool[2,3]=1,0,1,0,0,0 0 0 nan 0;"
   "[2,2] [2,2] [2,2] [2,2]=-inf,-inf,1,-inf 0 0 nan 0; [1,4,2,2] [1,2,3,2] [1,2,3,1] [4,2,1] 0 1 nan 0;"
   "[2,1,2,2] [2,3,2] [3,1] none 0 0 nan 0; [2,2,1,2,1] [2,1,1,2,1] [2,1,2,2] [2,1,1,1,2] 0 0 nan 0;"
   "[2,2] [0,2] [0,3] none 0 0 nan 0; [0,2,2] [0,3,2] [0,3,2] none 1 0 nan 0; [2,0] [3,0] [3,2] none 0 0 1 0;"
   "[2,3,2] [2,3,2] [2,3,1] none 1 0 nan 0.5; [2,2] [2,2] [2,2] none 0 0 nan 1;"
   "large: [2,3,70,9] [2,3,70,9] [2,3,70,9] none 1 0 0.125 0;"
   "large: [2,41,17] [1,75,17] [1,75,5] [41,75] 0 1 0.125 0.25; refused: [2] [2,2] [2,2] none 0 0 nan 0;"
   "refused: [2,3] [2,2] [2,2] none 0 0 nan 0; refused: [2,2] [3,2] [2,2] none 0 0 nan 0;"
   "refused: [2,2] [3,2] [3,2] [2,2] 0 0 nan 0; refused: [4,1,2] [2,1,2] [2,1,2] none 0 0 nan 0;"
   "refused: [3,1,2] [2,1,2] [2,1,2] none 0 1 nan 0; refused: [2,2] f32[2,2] [2,2] none 0 0 nan 0;"
   "refused: [2,2] [2,2] [2,2] i64[2,2] 0 0 nan 0; refused: [2,2] [2,2] [2,2] none 0 0 nan 1.5;"
   "stricter: [4,1,2] [2,1,2] [4,1,2] none 0 1 nan 0",
   .saves_more = true);
