/* Rows for views.h. How views and writes combine is the subject of tests/core/programs. */
#include "tests/core/ops/table.h"

#define ANY_TENSOR "[2,3]; [2,3,2]; []; [0,3]"
#define NEW_SHAPES \
    "[2,3] (3,2); [2,3] (-1); [2,1,3] (1,-1,2); [] (1,1); [1] (); [0,3] (3,0); [0,3] (-1,3); refused: [2,3] (4);" \
    "refused: [2,3] (-1,4); refused: [2,3] (-1,-1); refused: [2,3] (-2,-3); refused: [0,3] (-1,0)"

OP(view, FRESH, (T(a), INTS(b)), "a.view(b)", NEW_SHAPES, .aliases = IS_VIEW, .reads_strides = true);
OP(reshape, FRESH, (T(a), INTS(b)), "a.reshape(b)", NEW_SHAPES, .aliases = IS_VIEW | IS_NEW);
OP(flatten, FRESH, (T(a), INT(b), INT(c)), "a.flatten(b, c)",
   "[2,3,2] 0 -1; [2,3,2] 1 2; [2,3] 1 1; [] 0 -1; [0,3,2] 1 2; refused: [2,3] 1 0; refused: [2,3] 0 2",
   .aliases = IS_SELF | IS_VIEW | IS_NEW);
OP(unflatten, FRESH, (T(a), INT(b), INTS(c)), "a.unflatten(b, c)",
   "[2,6] 1 (2,3); [6,2] -2 (-1,1,2); [0,3] 0 (2,0); [3] 0 (3); refused: [6] 0 (4,-1); refused: [1] 0 ();"
   "refused: [] 0 (1); stricter: [1,1,1,1,1,1,1,2] 0 (1,1)",
   .aliases = IS_VIEW);

OP(squeeze, FRESH_IN_PLACE, (T(a), INT(b)), "a.squeeze(b)", "[2,1,3] 1; [2,3] -1; [1] 0; [] 0; [0,1] 1; refused: [2] 1",
   .aliases = IS_VIEW, .changes_geometry = true);
OP(unsqueeze, FRESH_IN_PLACE, (T(a), INT(b)), "a.unsqueeze(b)",
   "[2,3] 1; [2,3] -1; [] 0; [0,3] 0; refused: [2] 2; stricter: [1,1,1,1,1,1,1,2] 0", .aliases = IS_VIEW,
   .changes_geometry = true);
OP(transpose, FRESH_IN_PLACE, (T(a), INT(b), INT(c)), "a.transpose(b, c)",
   "[2,3,2] 0 1; [3,3] -1 0; [2,3] 1 1; [] 0 -1; [0,3] 0 1; refused: [2,3] 0 2", .aliases = IS_VIEW,
   .changes_geometry = true);
OP(permute, FRESH, (T(a), INTS(b)), "a.permute(b)",
   "[2,3,2] (1,-1,0); [] (); [0,3] (1,0); refused: [2,3] (0,0); refused: [2,3] (0); refused: [2,3] (0,2)",
   .aliases = IS_VIEW);

OP(slice, FRESH, (T(a), INT(b), INT(c), INT(d), INT(e)), "torch.ops.aten.slice(a, b, c, d, e)",
   "[2,5] 1 1 4 2; [5] 0 -3 99 1; [5] -1 -99 -1 3; [5] 0 3 1 1; [5] 0 7 9 1; [0,3] 0 0 1 1; refused: [5] 0 0 5 0;"
   "refused: [5] 0 4 0 -1; refused: [] 0 0 1 1",
   .aliases = IS_VIEW);
OP(narrow, FRESH, (T(a), INT(b), INT(c), INT(d)), "a.narrow(b, c, d)",
   "[2,5] 1 1 3; [5] 0 -3 2; [5] -1 5 0; [0,3] 1 1 2; refused: [5] 0 3 3; refused: [5] 0 -6 1; refused: [5] 0 1 -1;"
   "refused: [5] 0 6 0; refused: [] 0 0 1",
   .aliases = IS_VIEW);
OP(select, FRESH, (T(a), INT(b), INT(c)), "a.select(b, c)",
   "[2,3,2] 1 2; [3] 0 -3; [0,3] 1 1; refused: [3] 0 3; refused: [3] 0 -4; refused: [0,3] 0 0; refused: [] 0 0",
   .aliases = IS_VIEW);
OP(expand, FRESH, (T(a), INTS(b)), "a.expand(b)",
   "[2,1] (2,-1,3); [] (2); [1] (0); [0,1] (0,3); refused: [2] (3); refused: [2,1] (2); refused: [2] (-1,2);"
   "refused: [1] (-2)",
   .aliases = IS_VIEW);
OP(unfold, FRESH, (T(a), INT(b), INT(c), INT(d)), "a.unfold(b, c, d)",
   "[2,5] 1 3 1; [7] 0 2 3; [4,2] -2 2 2; [3] 0 0 1; [] 0 1 1; [0,3] 1 2 1; refused: [3] 0 4 1; refused: [3] 0 2 0;"
   "refused: [3] 0 -1 1",
   .aliases = IS_VIEW);
OP(diagonal, FRESH, (T(a), INT(b), INT(c), INT(d)), "a.diagonal(b, c, d)",
   "[3,4] 0 0 1; [3,4] 2 0 1; [3,2,3] -1 -1 0; [2,2] 5 0 1; [0,3] 0 0 1; refused: [3,3] 0 1 -1; refused: [3] 0 0 1",
   .aliases = IS_VIEW);
OP(as_strided, FRESH, (T(a), INTS(b), INTS(c), INT(d)), "a.as_strided(b, c, d)",
   "[2,4] (2,2) (1,3) 1; [5] (3,3) (1,1) 0; [3] (2,2) (0,2) 0; [3] () () 2; [3] (0,2) (1,1) 0; refused: [3] (2) (3) 0;"
   "refused: [3] (2) (1) 2; refused: [3] (2) (-1) 2; refused: [3] (2) (1) -1; refused: [3] (2) (1,1) 0",
   .aliases = IS_VIEW, .reads_strides = true);

OP(split, FRESH, (T(a), INT(b), INT(c)), "a.split(b, c)",
   "[2,5] 2 1; [3] 9 -1; [0,3] 2 0; [0] 0 0; refused: [3] 0 0; refused: [3] -1 0; refused: [] 1 0", .aliases = IS_VIEW);
OP(split_with_sizes, FRESH, (T(a), INTS(b).v, (size_t)INTS(b).n, INT(c)), "a.split_with_sizes(b, c)",
   "[2,5] (1,0,4) 1; [0,3] (0,0) 0; refused: [3] (1,1) 0; refused: [3] (4,-1) 0", .aliases = IS_VIEW);
OP(chunk, FRESH, (T(a), INT(b), INT(c)), "a.chunk(b, c)",
   "[2,5] 2 1; [4] 3 0; [2] 5 -1; [0,3] 2 0; refused: [3] 0 0; refused: [] 1 0", .aliases = IS_VIEW);
OP(unbind, FRESH, (T(a), INT(b)), "a.unbind(b)", "[2,3] 1; [3] -1; [0,3] 0; [0,3] 1; refused: [] 0",
   .aliases = IS_VIEW);

OP(detach, FRESH, (T(a)), "a.detach()", ANY_TENSOR, .gradient = GRADIENT_CUT, .aliases = IS_DETACHED);
OP(data, FRESH, (T(a)), "a.data", ANY_TENSOR, .gradient = GRADIENT_CUT, .aliases = IS_SAME_STORAGE);
#define IN_PLACE_BY_NAME(op, ...) OP_FORM(OP_IN_PLACE, wk_##op, __VA_ARGS__)
OP(set_data, IN_PLACE_BY_NAME, (T(a), T(b)), "set_data(a, b)", "const[2,3] const[2,3]; const[2] const[0,3]",
   .changes_geometry = true, .keeps_version = true);

OP(clone, FRESH, (T(a)), "a.clone()", ANY_TENSOR "; edge[8]; large: [130,517]");
OP(contiguous, FRESH, (T(a)), "a.contiguous()", ANY_TENSOR, .aliases = IS_SELF | IS_NEW);
OP(to_dtype, FRESH, (T(a), DTYPE(b)), "a.to(b)",
   "mixed: pos[2,3] dtype; [] dtype; [0,3] dtype; mixed: edge[8] dtype; large: [5,67] dtype",
   .aliases = IS_SELF | IS_NEW);
OP(copy, IN_PLACE, (T(a), T(b)), "a.copy(b)",
   "mixed: [2,3] pos[2,3]; [2,3] [2,1]; [3] <2.5>; [] []; [0,3] [3]; edge[8] [8]; [8] edge[8]; large: [130,517] [517];"
   "refused: [3] [2,3]; refused: [3] [2]");
OP(fill, IN_PLACE, (T(a), REAL(b)), "a.fill(b)",
   "[2,3] 2.5; [] 0; [0,3] 1; edge[8] -inf; refused: u8[2] 256; refused: i64[2] nan; refused: i64[2] 1e30;"
   "refused: f32[2] 1e300; stricter: u8[2] -1");
OP(zero, IN_PLACE, (T(a)), "a.zero()", ANY_TENSOR "; edge[8]");
