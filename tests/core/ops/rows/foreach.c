/* Rows for foreach.h. An entry is defined as the op of the same name, so that is what PyTorch runs. */
#include "tests/core/ops/table.h"

#define BOTH_FORMS(op, ...) FRESH(op, RESULT(0), __VA_ARGS__) IN_PLACE(op, __VA_ARGS__)
#define PAIRS \
    "mixed: {[2,3] [] [0,2]} {[2,3] [] [0,2]}; {[2,3] [3]} {[3] []}; {[2] f32.const[3]} {[]}; {[2] [3]} {<2.5>};" \
    "{} {}; large: {[130,517] [3] [67]} {[130,517] [3] [67]}; refused: {[2] [3]} {[2] [2]};" \
    "refused: {[2] [2] [2]} {[2] [2]}"
#define TRIPLES(value) \
    "{[2,3] [] [0]} {[2,3] [] [0]} {[2,3] [] [0]}" value "; {[2,3] [3]} {[3] [1]} {<0.25>}" value \
    "; large: {[5,67] [3]} {[5,67] [3]} {[5,67] [3]}" value "; refused: {[2] [3]} {[2] [3]} {[2] [2]}" value

OP(foreach_add, BOTH_FORMS, (LIST(a), LIST(b)), "each.add(a, b)", PAIRS);
OP(foreach_sub, BOTH_FORMS, (LIST(a), LIST(b)), "each.sub(a, b)", PAIRS);
OP(foreach_mul, BOTH_FORMS, (LIST(a), LIST(b)), "each.mul(a, b)", PAIRS);
OP(foreach_div, BOTH_FORMS, (LIST(a), LIST(b)), "each.div(a, b)", PAIRS);
OP(foreach_lerp, BOTH_FORMS, (LIST(a), LIST(b), LIST(c)), "each.lerp(a, b, c)", TRIPLES(""));
OP(foreach_addcmul, BOTH_FORMS, (LIST(a), LIST(b), LIST(c), REAL(d)), "each.addcmul(a, b, c, value=d)", TRIPLES(" 2"));
OP(foreach_addcdiv, BOTH_FORMS, (LIST(a), LIST(b), LIST(c), REAL(d)), "each.addcdiv(a, b, c, value=d)", TRIPLES(" 2"));
OP(foreach_sqrt, BOTH_FORMS, (LIST(a)), "each.sqrt(a)", "mixed: {pos[2,3] pos[] [0,2]}; {edge[8]}; {}");
OP(foreach_clamp, IN_PLACE, (LIST(a), LIST(b), LIST(c)), "each.clamp(a, b, c)",
   "{[2,3] [] [0]} {[2,3] [] [0]} {[2,3] [] [0]}; {[6] [3]} {<0.1>} {<2.1>}; {edge[8]} {<0>} {<1>};"
   "refused: {[2] [3]} {[2] [3]} {[2] [2]}");
OP(foreach_copy, IN_PLACE, (LIST(a), LIST(b)), "each.copy(a, b)",
   "mixed: {[2,3] [] [0,2]} {pos[2,3] pos[] [0,2]}; {[2,3] [3]} {[3] []}; {[2] [3]} {<2.5>};"
   "refused: {[2] [3]} {[2] [2]}");
OP(foreach_zero, IN_PLACE, (LIST(a)), "each.zero(a)", "mixed: {[2,3] [] [0,2]}; {edge[8]}; {}");

#define NORMS(dtypes) \
    dtypes "{[2,3] [] [4]} 2; {[2,3] [2]} 1; {[2,3] [2]} inf; {[2,3] [2]} -inf; {[2,3] [2]} 0; {[2,3] [2]} 2.5;" \
           "{[2,3] [2]} -1; {[0] [2]} 2; {ties[6] [2]=0,0} 2; {[2]=1,nan [2]=1,inf} 2; large: {[130,517] [3] [67]} 2"
OP(foreach_norm, FRESH, (RESULT(0), LIST(a), REAL(b)), "torch._foreach_norm(a, b) if a else []",
   NORMS("mixed: ") "; {} 2", .one_buffer = true);
OP(get_total_norm, FRESH, (LIST(a), REAL(b)), "total_norm(a, b)", NORMS("mixed: "), .gradient = GRADIENT_CUT);
