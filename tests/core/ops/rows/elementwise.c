/* Rows for elementwise.h and activations.h. */
#include "tests/core/ops/table.h"

#define UNARY "[2,3]; []; [0,3]; edge[8]; large: [5,67]"
#define POSITIVE "pos[2,3]; pos[]; [0,3]; edge[8]; large: pos[5,67]"
#define BINARY_TENSORS \
    "mixed: [2,3] [2,3]; mixed: [3] pos[]; [2,1,3] [2,1]; [2,3] [3]; [] []; [0,3] [3]; edge[8,8] edge[8,8];" \
    "large: [5,67] [67]; refused: [2,3] [2]"
#define BINARY BINARY_TENSORS "; [3] <2.5>; [3] <2>; [] <2.5>; <2.5> [3]; <2> [3]"
#define WITH_NUMBER "[2,3] 2.5; [3] 2; [] -0.5; [0,3] 2; edge[8] 0; large: [5,67] 3"
#define TERNARY \
    "mixed: [2,3] [2,3] [2,3] 2; [2,3] [3] [] 3; f64[2] f64[2] f64[2] 0.5; [3] [2,1] [3] -1; [] [] [] 1; [0,3] [3] " \
    "[1] 1"
#define THREADED "; large: [130,517]"

OP(add, ALL_FORMS, (T(a), T(b)), "torch.ops.aten.add(a, b)", BINARY THREADED " [517]");
OP(sub, ALL_FORMS, (T(a), T(b)), "torch.ops.aten.sub(a, b)", BINARY);
OP(mul, ALL_FORMS, (T(a), T(b)), "torch.ops.aten.mul(a, b)", BINARY THREADED " [130,1]");
OP(div, ALL_FORMS, (T(a), T(b)), "torch.ops.aten.div(a, b)", BINARY);
OP(pow, ALL_FORMS, (T(a), T(b)), "torch.ops.aten.pow(a, b)",
   "mixed: pos[2,3] [2,3]; mixed: pos[3] pos[]; pos[2,1,3] [2,1]; pos[] []; [0,3] [3]; edge[8,8] edge[8,8];"
   "pos[3] <2.5>; [3] <2>; <2.5> [3]; <2> pos[3]; large: pos[5,67] [67]; refused: [2,3] [2]");

OP(add_scalar, FRESH_IN_PLACE, (T(a), REAL(b)), "a.add(b)", WITH_NUMBER);
OP(sub_scalar, FRESH_IN_PLACE, (T(a), REAL(b)), "a.sub(b)", WITH_NUMBER);
OP(mul_scalar, FRESH_IN_PLACE, (T(a), REAL(b)), "a.mul(b)", WITH_NUMBER);
OP(div_scalar, FRESH_IN_PLACE, (T(a), REAL(b)), "a.div(b)", WITH_NUMBER);
OP(pow_scalar, FRESH_IN_PLACE, (T(a), REAL(b)), "a.pow(b)",
   "pos[2,3] 2.5; [3] 2; [3] 3; [3] 1; [3] 0; [3] -1; pos[3] 0.5; pos[] -0.5; [0,3] 2; edge[8] 0; edge[8] 1; edge[8] 2;"
   "edge[8] -2; edge[8] 1.5; large: [5,67] 2");

OP(addcmul, ALL_FORMS, (T(a), T(b), T(c), REAL(d)), "a.addcmul(b, c, value=d)",
   TERNARY "; refused: [2] [2] [3] 1; stricter: i64[2] i64[2] i64[2] 0.5");
OP(addcdiv, ALL_FORMS, (T(a), T(b), T(c), REAL(d)), "a.addcdiv(b, c, value=d)", TERNARY "; refused: [2] [3] [2] 1");
OP(lerp, ALL_FORMS, (T(a), T(b), T(c)), "a.lerp(b, c)",
   "mixed: [2,3] [2,3] [2,3]; [2,3] [3] <0.25>; [3] [2,1] []; [] [] []; [0,3] [3] [1]; [3] [3] ties[3];"
   "large: [5,67] [67] [5,1]; refused: [2] [2] [3]");

OP(neg, ALL_FORMS, (T(a)), "a.neg()", UNARY);
OP(abs, ALL_FORMS, (T(a)), "a.abs()", UNARY);
OP(sign, ALL_FORMS, (T(a)), "a.sign()", UNARY);
OP(square, FRESH, (T(a)), "a.square()", UNARY);
#define ROUNDING \
    "const[2,3]; f64[3]=0.25,-1.75,2.25; const[]; [0,3]; edge[8]; const[6]=0.5,1.5,2.5,-0.5,-1.5,-2.5; large: [5,67]"
OP(floor, ALL_FORMS, (T(a)), "a.floor()", ROUNDING);
OP(ceil, ALL_FORMS, (T(a)), "a.ceil()", ROUNDING);
OP(round, ALL_FORMS, (T(a)), "a.round()", ROUNDING);
OP(reciprocal, ALL_FORMS, (T(a)), "a.reciprocal()", UNARY);
OP(sqrt, ALL_FORMS, (T(a)), "a.sqrt()", POSITIVE);
OP(rsqrt, ALL_FORMS, (T(a)), "a.rsqrt()", POSITIVE);
OP(exp, ALL_FORMS, (T(a)), "a.exp()", UNARY THREADED);
OP(expm1, ALL_FORMS, (T(a)), "a.expm1()", UNARY);
OP(log, ALL_FORMS, (T(a)), "a.log()", POSITIVE);
OP(log1p, ALL_FORMS, (T(a)), "a.log1p()", POSITIVE);
OP(sin, ALL_FORMS, (T(a)), "a.sin()", UNARY);
OP(cos, ALL_FORMS, (T(a)), "a.cos()", UNARY);
OP(atan2, ALL_FORMS, (T(a), T(b)), "a.atan2(b)",
   "f64[2,3] i64[2,3]; [2,1,3] [2,1]; [] []; [0,3] [3]; ties[9] ties[9]; const.edge[8,8] const.edge[8,8];"
   "large: [5,67] [67]; refused: [2,3] [2]");
OP(erf, ALL_FORMS, (T(a)), "a.erf()", UNARY);

OP(minimum, FRESH_OUT, (T(a), T(b)), "a.minimum(b)", BINARY);
OP(maximum, FRESH_OUT, (T(a), T(b)), "a.maximum(b)", BINARY);
OP(clamp, ALL_FORMS, (T(a), T(b), T(c)), "a.clamp(b, c)",
   "mixed: [2,3] [2,3] [2,3]; mixed: [2,3] [3] none; [2,3] none [2,1]; [3] [2,1] []; [6] <0.1> <2.1>; [6] none <0.1>;"
   "[] [] []; [0,3] [3] none; edge[8] <0> <1>; edge[8] <0> none; edge[8] none <1>; edge[8] <1> <-1>; edge[8] <1> <1>;"
   "edge[8,8] edge[8,8] none; edge[8,8] none edge[8,8]; ties[12] ties[12] ties[12]; edge[8] [8]=0,0,0,0,1,0,1,-3 "
   "[8]=1,1,1,1,1,0,1,-3;"
   "large: [5,67] <-1> <1>;"
   "refused: [2] none none; refused: [2] [3] none");

OP(eq, ALL_FORMS, (T(a), T(b)), "a.eq(b)", BINARY);
OP(ne, ALL_FORMS, (T(a), T(b)), "a.ne(b)", BINARY);
OP(lt, ALL_FORMS, (T(a), T(b)), "a.lt(b)", BINARY);
OP(le, ALL_FORMS, (T(a), T(b)), "a.le(b)", BINARY);
OP(gt, ALL_FORMS, (T(a), T(b)), "a.gt(b)", BINARY);
OP(ge, ALL_FORMS, (T(a), T(b)), "a.ge(b)", BINARY);
OP(logical_and, ALL_FORMS, (T(a), T(b)), "a.logical_and(b)", BINARY_TENSORS, .torch_gradient_is_wrong = true);
OP(logical_or, ALL_FORMS, (T(a), T(b)), "a.logical_or(b)", BINARY_TENSORS, .torch_gradient_is_wrong = true);
OP(logical_not, ALL_FORMS, (T(a)), "a.logical_not()", UNARY, .torch_gradient_is_wrong = true);
OP(isnan, FRESH, (T(a)), "a.isnan()", UNARY);
OP(isinf, FRESH, (T(a)), "a.isinf()", UNARY);
OP(isfinite, FRESH, (T(a)), "a.isfinite()", UNARY);

OP(where, FRESH_OUT, (T(a), T(b), T(c)), "torch.where(a, b, c)",
   "mixed: bool[2,3] [2,3] [2,3]; mixed: bool[3] [3] pos[]; bool[2,1] [3] [2,1,1]; bool[3] [3] <2.5>; bool[3] <2> [3];"
   "bool[3] <2.5> <1>; bool[] [] []; bool[0,3] [3] [1]; bool[8] edge[8] [8]; large: bool[5,67] [67] [5,67];"
   "refused: [3] [3] [3]; refused: bool[2] [3] [3]");
OP(masked_fill, FRESH_IN_PLACE, (T(a), T(b), REAL(c)), "a.masked_fill(b, c)",
   "[2,3] bool[2,3] 2; [2,3] bool[3] 2.5; [3] bool[2,3] 1; [] bool[] 1; [0,3] bool[3] 1; edge[8] bool[8] -inf;"
   "refused: [3] [3] 1; refused: [3] bool[2] 1; refused: u8[3] bool[3] 300; refused: i64[3] bool[3] nan");

OP(relu, FRESH_IN_PLACE, (T(a)), "a.relu()", UNARY THREADED);
OP(leaky_relu, FRESH_IN_PLACE, (T(a), REAL(b)), "F.leaky_relu(a, b)",
   "[2,3] 0.25; [2,3] -0.5; [2,3] 0; [] 2; [0,3] 0.25; edge[8] 0.25; large: [5,67] 0.25");
OP(elu, FRESH, (T(a), REAL(b)), "F.elu(a, b)",
   "[2,3] 1; [2,3] 0.5; [] 2; [0,3] 1; edge[8] 1; [2]=-800,800 1; large: [5,67] 1", .saves_more = true);
OP(sigmoid, ALL_FORMS, (T(a)), "a.sigmoid()", UNARY "; [2]=-800,800");
OP(tanh, ALL_FORMS, (T(a)), "a.tanh()", UNARY "; [2]=-800,800");
OP(silu, FRESH_IN_PLACE, (T(a)), "torch.ops.aten.silu(a)", UNARY "; [2]=-800,800");
OP(gelu, ALL_FORMS, (T(a), INT(b)), "torch.ops.aten.gelu(a, approximate=('none', 'tanh')[b])",
   "[2,3] 0; [2,3] 1; [] 0; [0,3] 1; edge[8] 0; edge[8] 1; [4]=-800,-6,6,800 0; [4]=-800,-6,6,800 1; large: [5,67] 0;"
   "large: [5,67] 1; refused: [2] 2");
OP(softplus, FRESH_OUT, (T(a), REAL(b), REAL(c)), "F.softplus(a, b, c)",
   "[2,3] 1 20; [2,3] 2 0.3; [3] -0.5 20; [] 1 20; [0,3] 1 20; edge[8] 1 20; [4]=-800,20,21,800 1 20; large: [5,67] 2 "
   "1;"
   "stricter: [2] 0 20");

#define SOFTMAX \
    "[2,3] 1; [2,3,2] -2; [2,3] 0; [] 0; [0,3] 1; [3,0] 1; [2,3]=1024,1016,-inf,-1024,-1024,-1024 1; [2]=-inf,-inf 0;" \
    "[2,2]=nan,1,inf,1 1; large: [130,517] 1; large: [3,67,35] 1; refused: [2,3] 2"
OP(softmax, FRESH_OUT, (T(a), INT(b)), "a.softmax(b)", SOFTMAX);
OP(log_softmax, FRESH_OUT, (T(a), INT(b)), "a.log_softmax(b)", SOFTMAX);
