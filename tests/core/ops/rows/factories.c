/* Rows for the factories of tensor.h. */
#include "tests/core/ops/table.h"

#define SHAPES "(2,3) dtype; () dtype; (0,3) dtype; refused: (2,-1) dtype; refused: (4e9,4e9,4e9) dtype"
#define LIKE "[2,3]; []; [0,3]"

OP(empty, FRESH, (INTS(a), DTYPE(b), DEVICE), "torch.empty(a, dtype=b)", SHAPES, .unset = true);
OP(zeros, FRESH, (INTS(a), DTYPE(b), DEVICE), "torch.zeros(a, dtype=b)", SHAPES);
OP(ones, FRESH, (INTS(a), DTYPE(b), DEVICE), "torch.ones(a, dtype=b)", SHAPES);
OP(full, FRESH, (INTS(a), REAL(b), DTYPE(c), DEVICE), "torch.full(a, b, dtype=c)",
   "(2,3) 2.5 dtype; () 0 dtype; (0,3) 1 dtype; (2) -inf f32.dtype; refused: (2) 256 u8.dtype; refused: (-1) 0 dtype");
OP(empty_like, FRESH, (T(a)), "torch.empty_like(a)", LIKE, .gradient = GRADIENT_CUT, .unset = true);
OP(zeros_like, FRESH, (T(a)), "torch.zeros_like(a)", LIKE, .gradient = GRADIENT_CUT);
OP(ones_like, FRESH, (T(a)), "torch.ones_like(a)", LIKE, .gradient = GRADIENT_CUT);
OP(full_like, FRESH, (T(a), REAL(b)), "torch.full_like(a, b)", "[2,3] 2.5; [] 0; [0,3] 1; refused: u8[2] 256",
   .gradient = GRADIENT_CUT);

OP(arange, FRESH, (REAL(a), REAL(b), REAL(c), DTYPE(d), DEVICE), "torch.arange(a, b, c, dtype=d)",
   "1 8 2 dtype; 5 0 -2 dtype; 2 2 1 dtype; 0 1 0.3 f64.dtype; 1 1.3 0.1 f64.dtype; large: 0 5000 0.75 dtype;"
   "refused: 0 1 0 dtype; refused: 1 0 1 dtype; refused: 0 inf 1 dtype; refused: nan 1 1 dtype");
OP(linspace, FRESH, (REAL(a), REAL(b), INT(c), DTYPE(d), DEVICE), "torch.linspace(a, b, c, dtype=d)",
   "0 10 5 dtype; 3 1 3 dtype; 2 5 1 dtype; 2 5 0 dtype; -1 0.3 7 f64.dtype; refused: 0 1 -1 dtype");
OP(eye, FRESH, (INT(a), INT(b), DTYPE(c), DEVICE), "torch.eye(a, b, dtype=c)",
   "2 3 dtype; 3 2 dtype; 0 2 dtype; refused: -1 2 dtype");

OP(scalar, FRESH, (REAL(a)), "torch.tensor(a, dtype=torch.float64)", "2.5; -inf");
OP(scalar_int, FRESH, (INT(a)), "torch.tensor(a)", "-3");

/* wk_from_array reads the host, and wk_from_blob wraps memory of the device. */
static const double host_values[] = {1, 2, 3, 4, 5, 6};
OP(from_array, FRESH, (host_values, INTS(a), WK_F64, DEVICE),
   "torch.arange(1, 7, dtype=torch.float64)[: math.prod(a)].view(a)", "(2,3); (); (0,3); refused: (-2,-3)");

static wk_tensor *blob_of(wk_tensor *t, wk_ints shape, wk_ints strides) {
    void *data = t ? wk_data_ptr(t) : NULL;
    return wk_from_blob(data, shape, strides, t ? wk_dtype_of(t) : WK_F64, t ? wk_device_of(t) : WK_CPU, NULL, NULL);
}
#define WRAPPING(op, ...) \
    if (op_offer(trial, OP_FRESH, "wk_" #op)) { \
        op_keep_tensor(trial, blob_of(__VA_ARGS__)); \
    }
OP(from_blob, WRAPPING, (T(a), INTS(b), INTS(c)), "a.detach().as_strided(b, c) if c else a.detach().view(b)",
   "[6] (2,3) (); [6] (2,2) (1,3); [6] (2,2) (0,1); refused: [6] (2) (-1); refused: [6] (2,2) (1)",
   .gradient = GRADIENT_CUT, .reads_strides = true);
