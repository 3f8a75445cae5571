/* Rows for indexing.h. */
#include "tests/core/ops/table.h"

OP(cat, FRESH_OUT, (LIST(a), INT(b)), "torch.cat(a, b)",
   "mixed: {[2,3] [1,3]} 0; {[2,1] const[2,2] [2,3]} -1; {[3]} 0; {[0,3] [2,3]} 0; {[0,2] [0,1]} 1; {[0] [2,3]} 1;"
   "large: {[35,67] [35,3]} 1; refused: {[2,3] [2,2]} 0; refused: {[2,3] [3]} 0; refused: {[] []} 0;"
   "refused: {[2]} 1; refused: {} 0");
OP(stack, FRESH_OUT, (LIST(a), INT(b)), "torch.stack(a, b)",
   "mixed: {[2,3] [2,3]} 1; {[2] const[2] [2]} -1; {[] []} 0; {[0,3] [0,3]} 0; refused: {[2] [3]} 0; refused: {[2]} 2;"
   "refused: {} 0");

OP(pad, FRESH, (T(a), INTS(b), INT(c), REAL(d)),
   "F.pad(a, b, ('constant', 'reflect', 'replicate', 'circular')[c], d if c == 0 else None)",
   "[2,3] (1,2) 0 2; [2,3] (-1,1,1,0) 0 0; [2,3] (-1,-2) 0 0; [3] (-3,2) 0 1; [2] () 0 0; [0,2] (0,0,1,1) 0 1;"
   "[2,3] (2,1) 1 0; [1,3,3] (1,0,-1,2) 1 0; [1,4] (-2,3) 1 0; [2,3] (4,1) 2 0; [1,2,3] (-1,2,1,1) 2 0;"
   "[2,3] (3,1) 3 0; [1,2,3] (1,1,2,0) 3 0; [1,4] (-1,2) 3 0; [0,1,3] (1,1) 1 0; large: [3,35,67] (2,3,4,5) 1 0;"
   "refused: [2,3] (3,0) 1 0; refused: [2,3] (4,0) 3 0; refused: [2,0] (1,0) 2 0; refused: [2,3] (1) 0 0;"
   "refused: [3] (1,1,1,1) 0 0; refused: [3] (-2,-2) 0 0; refused: [2,3] (1,1) 4 0; refused: u8[3] (1,1) 0 300");

OP(flip, FRESH, (T(a), INTS(b)), "a.flip(b)",
   "[2,3] (1); [2,3,2] (-1,0); [2] (); [] (0); [0,3] (0,1); large: [35,67] (0); refused: [2,3] (0,-2); refused: [2] "
   "(1)");
OP(roll, FRESH, (T(a), INTS(b), INTS(c)), "a.roll(b, c)",
   "[2,5] (2) (1); [3,4] (-1,9) (0,-1); [3] (3) (0); [2,3] (1) (); [] (1) (); [0,3] (1) (0); large: [35,67] (3) (1);"
   "refused: [2,3] (1,1) (0); refused: [2,3] () (); refused: [2] (1) (1); refused: [] (1) (0)");
OP(repeat, FRESH, (T(a), INTS(b)), "a.repeat(b)",
   "[2,3] (2,2); [2] (2,1,3); [2,2] (1,1); [] (2); [2,3] (0,2); [0,3] (2,2); large: [35,67] (2,3); refused: [2,3] (2);"
   "refused: [2] (-1)");

OP(gather, FRESH_OUT, (T(a), INT(b), T(c)), "a.gather(b, c)",
   "[3,4] 1 below4[3,5]; [3,4] 0 below3[4,2]; [2,3,2] -2 below3[1,4,2]; [] 0 below1[]; [3] 0 below3[]; [] 0 below1[2];"
   "[2,3] 1 below3[2,0]; large: [130,517] 1 below97[130,517]; refused: [3] 0 i64[3]=0,1,3; refused: [3] 0 i64[2]=0,-1;"
   "refused: [3] 0 [2]; refused: [2,3] 1 below3[3,1]; refused: [2,3] 1 below3[2]; refused: [3] 1 below3[2]");

OP(scatter_add, ALL_FORMS, (T(a), INT(b), T(c), T(d)), "a.scatter_add(b, c, d)",
   "mixed: [3,2] 0 below3[4,2] [4,2]; [3,3] -1 below3[2,4] [2,4]; [3,3] 1 below3[2,2] const[3,4]; [] 0 below1[] [];"
   "[2,3] 1 below3[2,0] [2,0]; large: [130,67] 1 below67[130,517] [130,517]; refused: [3] 0 i64[3]=0,1,3 [3];"
   "refused: [3] 0 i64[2]=0,-1 [2]; refused: [3] 0 below3[3] [2]; refused: [3] 0 [2] [2];"
   "refused: [2,3] 1 below3[3,1] [3,1]");

OP(index_select, FRESH_OUT, (T(a), INT(b), T(c)), "a.index_select(b, c)",
   "[3,2] 0 below3[5]; [2,3,2] -2 below3[2]; [2,3] 1 below3[]; [] 0 below1[1]; [2,3] 1 below3[0]; [0,3] 1 below3[2];"
   "large: [35,517] 0 below35[130]; refused: [3] 0 i64[3]=0,1,3; refused: [3] 0 i64[1]=-1; refused: [3] 0 below3[2,2];"
   "refused: [3] 0 [2]; refused: [0,3] 1 i64[1]=3");

OP(one_hot, FRESH, (T(a), INT(b)), "F.one_hot(a, b)",
   "below3[2,2] 3; below3[] 4; below3[0] 2; large: below67[35] 67; refused: i64[2]=0,3 3; refused: i64[1]=-1 3;"
   "refused: f32[2] 3; refused: below3[2] 0");

#define TRIANGLE \
    "[3,4] 0; [2,3,2] 1; [3,3] -1; [2,2] 9; [2,2] -9; [0,3] 0; edge[4,4] 0; large: [3,35,67] 2; refused: [3] 0"
OP(tril, ALL_FORMS, (T(a), INT(b)), "a.tril(b)", TRIANGLE);
OP(triu, ALL_FORMS, (T(a), INT(b)), "a.triu(b)", TRIANGLE);
