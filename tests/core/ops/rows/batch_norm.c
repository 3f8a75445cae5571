/* Rows for batch_norm.h. */
#include "tests/core/ops/table.h"

#define BATCH_NORM(slope) \
    "mixed: [4,3] running[3] running[3] [3] [3] 1 0.25 0.001" slope "; [2,2,3] none none none none 1 0.1 0.001" slope \
    "; [2,2,2,2] running[2] running[2] [2] none 1 1 0.5" slope "; [3,2] none none none [2] 1 0.1 0.001" slope \
    "; [2,2,3] running[2] running[2] [2] [2] 0 0.1 0.001" slope \
    "; [1,2] running[2] running[2] none none 0 0.1 0" slope "; [0,2] running[2] running[2] [2] [2] 1 0.1 0.001" slope \
    "; large: [67,259] running[259] running[259] [259] [259] 1 0.1 0.001" slope \
    "; large: [5,3,7,11] running[3] running[3] [3] [3] 1 0.1 0.001" slope \
    "; refused: [1,2] running[2] running[2] none none 1 0.1 0.001" slope \
    "; refused: [3,2] none none none none 0 0.1 0.001" slope "; refused: [3] none none none none 1 0.1 0.001" slope \
    "; refused: [3,2] running[2] running[2] [3] none 1 0.1 0.001" slope \
    "; refused: [3,2] running[2] running[3] none none 1 0.1 0.001" slope

OP(batch_norm, FRESH_OUT, (T(a), T(b), T(c), T(d), T(e), INT(f), REAL(g), REAL(h)),
   "F.batch_norm(a, b, c, d, e, bool(f), g, h)", BATCH_NORM(""));
OP(batch_norm_leaky_relu, IN_PLACE, (T(a), T(b), T(c), T(d), T(e), INT(f), REAL(g), REAL(h), REAL(i)),
   "a.copy(F.leaky_relu(F.batch_norm(a.clone(), b, c, d, e, bool(f), g, h), i))",
   BATCH_NORM(" 0.25") "; stricter: [3,2] none none none none 1 0.1 0.001 0", .gradient = GRADIENT_FIRST_ORDER,
   .saves_more = true);

/* PyTorch has these parts for CUDA only, so answer.py spells them out. */
OP(batch_norm_stats, FRESH, (RESULT(0), RESULT(1), T(a), REAL(b)), "batch_norm_stats(a, b)",
   "[4,3] 0.001; [2,2,3] 0.5; [1,2] 0.25; [0,2] 0.25; large: [5,3,7,11] 0.001; refused: [3] 0.001", .saves_more = true);
OP(batch_norm_gather_stats_with_counts, FRESH, (RESULT(0), RESULT(1), T(a), T(b), T(c), T(d), T(e), REAL(f), REAL(g)),
   "batch_norm_gather_stats(a, b, c, d, e, f, g)",
   "[3,2] pos[3,2] i64[3]=4,2,5 running[2] running[2] 0.25 0.001; [2,2] pos[2,2] i64[2]=0,3 none none 0.1 0.001;"
   "refused: [3,2] pos[3,2] i64[2]=1,2 none none 0.1 0.001; refused: [2,2] pos[2,3] i64[2]=1,2 none none 0.1 0.001",
   .gradient = GRADIENT_REFUSED);
OP(batch_norm_elemt, FRESH_OUT, (T(a), T(b), T(c), T(d), T(e)), "batch_norm_elemt(a, b, c, d, e)",
   "mixed: [4,3] [3] [3] [3] pos[3]; [2,2,3] none none [2] pos[2]; [0,2] [2] [2] [2] pos[2];"
   "large: [5,3,7,11] [3] [3] [3] pos[3]; refused: [3,2] none none [3] pos[2]",
   .saves_more = true);
OP(batch_norm_backward_reduce, FRESH, (RESULT(0), RESULT(1), RESULT(2), T(a), T(b), T(c), T(d)),
   "batch_norm_backward_reduce(a, b, c, d)",
   "[4,3] [4,3] [3] pos[3]; [2,2,3] [2,2,3] [2] pos[2]; [0,2] [0,2] [2] pos[2];"
   "large: [5,3,7,11] [5,3,7,11] [3] pos[3]; refused: [3,2] [4,2] [2] pos[2]",
   .gradient = GRADIENT_REFUSED);
OP(batch_norm_backward_elemt, FRESH, (T(a), T(b), T(c), T(d), T(e), T(f), T(g), T(h)),
   "batch_norm_backward_elemt(a, b, c, d, e, f, g, h)",
   "[4,3] [4,3] [3] pos[3] [3] [3] [3] i64[2]=4,3; [2,2,3] [2,2,3] [2] pos[2] none [2] [2] i64[1]=6;"
   "[0,2] [0,2] [2] pos[2] [2] [2] [2] i64[2]=0,3; refused: [3,2] [3,2] [2] pos[2] none [3] [2] i64[1]=3",
   .gradient = GRADIENT_REFUSED);
