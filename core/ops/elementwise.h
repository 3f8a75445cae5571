/* What all element-wise ops share: one plan, one kernel call, and the macro for a descriptor. */
#ifndef WICK_CORE_OPS_ELEMENTWISE_H
#define WICK_CORE_OPS_ELEMENTWISE_H

#include "core/ops/op.h"

typedef enum {
    WKI_PROMOTE,    /* the inputs' common dtype */
    WKI_NOT_BOOL,   /* the same, which may not be bool */
    WKI_TO_FLOAT,   /* the same, or float32 if that is not floating point */
    WKI_FLOAT_ONLY, /* the same, which must be floating point */
    WKI_TO_BOOL,    /* computed in the common dtype, stored as bool */
    WKI_SELECT,     /* input 0 is a bool that chooses among the others */
    WKI_ASSIGN      /* input 0 is the destination, and is not read */
} wki_dtype_rule;

typedef struct {
    wki_formula formula;
    wki_dtype_rule rule;
} wki_elementwise;

/* The attributes of an op whose formula has a parameter. */
typedef struct {
    double value;
} wki_parameter;

wk_status wki_plan_elementwise(wki_call *call);
wk_status wki_run_elementwise(const wki_call *call);
/* What that runs, for a call that has been planned. */
wki_map_job wki_elementwise_job(const wki_call *call);

#define WKI_ELEMENTWISE_WITH(op_name, FORMULA, dtype_rule, plan_function, run_function) \
    .name = (op_name), .same_as_out = WKI_IN(0) | WKI_IN(1) | WKI_IN(2), .takes_numbers = true, \
    .plan = (plan_function), .run = (run_function), .detail = &(const wki_elementwise) { \
        WKI_FORMULA_##FORMULA, dtype_rule \
    }
/* The start of a descriptor: {WKI_ELEMENTWISE("exp", EXP, WKI_TO_FLOAT), .gradient = ..., .saves = ...}. */
#define WKI_ELEMENTWISE(op_name, FORMULA, dtype_rule) \
    WKI_ELEMENTWISE_WITH(op_name, FORMULA, dtype_rule, wki_plan_elementwise, wki_run_elementwise)

/* A saved input in the gradient's dtype, for formulas that compute with it before it meets the gradient. */
wk_tensor *wki_operand(const wki_backward *backward, size_t input);
/* The gradient where `mask` holds and 0 elsewhere, even if it is infinite there. */
wk_tensor *wki_masked(wk_tensor *grad, wk_tensor *mask);
double wki_parameter_of(const wki_backward *backward);
double wki_number_value(const wk_tensor *number);

/* `saved` is the input, or for a slope that is not negative the result. */
wk_tensor *wki_leaky_relu_backward(wk_tensor *grad, wk_tensor *saved, double negative_slope);

/* The ops that foreach calls run. */
extern const wki_op wki_add_op, wki_sub_op, wki_mul_op, wki_div_op, wki_lerp_op, wki_addcmul_op, wki_addcdiv_op,
    wki_sqrt_op, wki_clamp_op, wki_copy_op;

#endif
