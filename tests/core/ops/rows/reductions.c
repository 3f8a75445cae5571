/* Rows for reductions.h. */
#include "tests/core/ops/table.h"

/* `p` goes between the tensor and the dimensions. */
#define WHOLE(p) "[2,3]" p "; []" p "; ties[6]" p "; [3]=1,nan,2" p "; const[3]=1,inf,2" p "; large: [5,67]" p
#define OVER_DIMS(p) \
    "[2,3,2]" p " (1) 0; [2,3,2]" p " (-1,0) 1; [2,3]" p " () 0; [2,1]" p " (1) 1; []" p " (0) 1; [0,3]" p " (1) 0;" \
    "ties[3,4]" p " (1) 0; const.edge[4,2]" p " (1) 0; large: [3,67,35]" p " (0,2) 0; refused: [2,3]" p " (2) 0;" \
    "refused: [2,3]" p " (0,-2) 0"
#define ALONG_DIM \
    "[2,3,2] 1 0; [2,3] -1 1; [] 0 0; [] 0 1; [0,3] 1 0; ties[3,4] 1 0; ties[4,3] 0 1; edge[4,2] 1 0; [3]=1,nan,nan " \
    "0 0;" \
    "large: [35,67] 0 0; large: [35,67] 1 0; refused: [0,3] 0 0; refused: [2,3] 2 0"
#define THREADED(p) "; large: [130,517]" p " (0) 0; large: [130,517]" p " (1) 0"

OP(sum, FRESH, (T(a)), "a.sum()", WHOLE("") "; [0,3]; large: [130,517]");
OP(sum_dims, FRESH_OUT, (T(a), INTS(b), INT(c)), "a.sum(b, bool(c))", OVER_DIMS("") "; [0,3] (0) 0" THREADED(""));
OP(mean, FRESH, (T(a)), "a.mean()", WHOLE("") "; [0,3]");
OP(mean_dims, FRESH_OUT, (T(a), INTS(b), INT(c)), "a.mean(b, bool(c))", OVER_DIMS("") "; [0,3] (0) 0");
OP(logsumexp, FRESH, (T(a)), "a.flatten().logsumexp(0)",
   WHOLE("") "; [0,3]; [2]=96,88; f64[2]=1024,1016; [2]=-inf,-inf; [2]=-inf,1");
OP(logsumexp_dims, FRESH_OUT, (T(a), INTS(b), INT(c)), "a.logsumexp(b or tuple(range(a.dim())), bool(c))",
   OVER_DIMS("") "; [0,3] (0) 0");

#define SPREAD WHOLE(" 0") "; [2,3] 1; [2,3] 0.5; [1]=2 1; const[2]=1,2 3; [0,3] 1; [2]=3,3 1"
#define SPREAD_OVER_DIMS OVER_DIMS(" 0") "; [2,3] 1 (1) 0; [0,3] 1 (0) 0"
OP(var, FRESH, (T(a), REAL(b)), "a.var(correction=b)", SPREAD "; large: [130,517] 1");
OP(var_dims, FRESH_OUT, (T(a), REAL(b), INTS(c), INT(d)), "a.var(c or None, correction=b, keepdim=bool(d))",
   SPREAD_OVER_DIMS THREADED(" 1"));
OP(std, FRESH, (T(a), REAL(b)), "a.std(correction=b)", SPREAD);
OP(std_dims, FRESH_OUT, (T(a), REAL(b), INTS(c), INT(d)), "a.std(c or None, correction=b, keepdim=bool(d))",
   SPREAD_OVER_DIMS);

OP(norm, FRESH, (T(a), REAL(b)), "torch.linalg.vector_norm(a, b)",
   WHOLE(
       " 2") "; [2,3] 1; [2,3] 0; [2,3] 3; [2,3] 0.5; [2,3] -1.5; [2,3] inf; [2,3] -inf; [0,3] 2; [2]=0,0 2; [2]=0,0 3;"
             "ties[6] 1; ties[6] 0; ties[6] 0.5; ties[6] 1.5; ties[6] -1; ties[6] inf; ties[6] -inf; [3]=1,nan,2 inf;"
             "large: [130,517] 2");
OP(norm_dims, FRESH_OUT, (T(a), REAL(b), INTS(c), INT(d)), "torch.linalg.vector_norm(a, b, c, bool(d))",
   OVER_DIMS(" 2") "; [2,3] 1 (0) 0; [2,3] inf (1) 1; [2,3] -inf (1) 0; [2,3] 2.5 (0) 1; [0,3] 2 (0) 0");

#define TRUTHS WHOLE("") "; [0,3]; [2]=0,0"
OP(all, FRESH, (T(a)), "a.all().bool()", TRUTHS);
OP(all_dims, FRESH, (T(a), INTS(b), INT(c)), "a.all(b or None, bool(c)).bool()", OVER_DIMS("") "; [0,3] (0) 0");
OP(any, FRESH, (T(a)), "a.any().bool()", TRUTHS);
OP(any_dims, FRESH, (T(a), INTS(b), INT(c)), "a.any(b or None, bool(c)).bool()",
   OVER_DIMS("") "; [0,3] (0) 0; [2,2]=0,0,0,1 (1) 0");

OP(min, FRESH, (T(a)), "a.min()", WHOLE("") "; refused: [0,3]");
OP(max, FRESH, (T(a)), "a.max()", WHOLE("") "; [3]=inf,1,inf; refused: [0,3]; large: [130,517]");
OP(amin, FRESH_OUT, (T(a), INTS(b), INT(c)), "a.amin(b, bool(c))", OVER_DIMS("") "; refused: [0,3] (0) 0");
OP(amax, FRESH_OUT, (T(a), INTS(b), INT(c)), "a.amax(b, bool(c))", OVER_DIMS("") "; refused: [0,3] (0) 0");
OP(argmin, FRESH, (T(a)), "a.argmin()", WHOLE("") "; ties[4,3]; refused: [0,3]");
OP(argmax, FRESH, (T(a)), "a.argmax()", WHOLE("") "; ties[4,3]; refused: [0,3]; large: [130,517]");
OP(argmin_dim, FRESH_OUT, (T(a), INT(b), INT(c)), "a.argmin(b, bool(c))", ALONG_DIM);
OP(argmax_dim, FRESH_OUT, (T(a), INT(b), INT(c)), "a.argmax(b, bool(c))", ALONG_DIM);

#define WITH_INDICES(op, ...) FRESH(op, __VA_ARGS__, RESULT(1)) OUT(op, trial->out[1], __VA_ARGS__)
OP(min_dim, WITH_INDICES, (T(a), INT(b), INT(c)), "a.min(b, bool(c))", ALONG_DIM);
OP(max_dim, WITH_INDICES, (T(a), INT(b), INT(c)), "a.max(b, bool(c))", ALONG_DIM);
OP(topk, WITH_INDICES, (T(a), INT(b), INT(c), INT(d)), "stable_topk(a, b, c, bool(d))",
   "[2,5] 2 1 1; [4,2] 3 0 0; [3] 3 -1 1; [3] 0 0 1; [] 1 0 1; [0,3] 2 1 1; ties[2,6] 4 1 1; ties[6] 4 0 0;"
   "edge[8] 3 0 1; edge[8] 8 0 0; large: [35,267] 40 1 1; refused: [3] 4 0 1; refused: [3] -1 0 1; refused: [3] 1 1 1");
OP(sort, FRESH, (T(a), INT(b), INT(c), RESULT(1)), "a.sort(dim=b, descending=bool(c), stable=True)",
   "[2,5] 1 1; [4,2] 0 0; [] 0 1; [0,3] 0 0; ties[2,6] -1 1; edge[8] 0 0; large: [35,67] 1 0; refused: [3] 1 1");

OP(cumsum, ALL_FORMS, (T(a), INT(b)), "a.cumsum(b)",
   "[2,3] 1; [2,3,2] -2; [] 0; [0,3] 0; edge[4,2] 1; large: [130,517] 1; refused: [2,3] 2");
