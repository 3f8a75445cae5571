/* The ops that programs compute with. */
#include "tests/core/programs/operations.h"

#include <math.h>

/* Formulas */

static const scalar zero = {0, NO_NODE};

static wk_ints input_shape(const request *r, int input) {
    return r->computation.operands[input].shape;
}

static scalar at(const request *r, int input, int position) {
    return r->computation.operands[input].values[position];
}

/* The element of an input that broadcasts to a position of the result. */
static scalar broadcast(const request *r, int input, int position) {
    wk_ints shape = input_shape(r, input), own = row_major_steps(shape), steps = {r->shape.n, {0}};
    for (int d = 0; d < shape.n; d++) {
        steps.v[r->shape.n - shape.n + d] = shape.v[d] == 1 ? 0 : own.v[d];
    }
    return at(r, input, position_under(r->shape, steps, 0, position));
}

#define FORMULA(name) static scalar name##_at(__attribute__((unused)) tape *t, const request *r, int position)
#define A broadcast(r, 0, position)
#define B broadcast(r, 1, position)
#define C broadcast(r, 2, position)

FORMULA(add) {
    return tape_add(t, A, B);
}

FORMULA(sub) {
    return tape_sub(t, A, B);
}

FORMULA(mul) {
    return tape_mul(t, A, B);
}

FORMULA(addcmul) {
    return tape_sub(t, A, tape_mul(t, B, C));
}

FORMULA(lerp) {
    return tape_add(t, A, tape_mul(t, C, tape_sub(t, B, A)));
}

FORMULA(maximum) {
    scalar a = A, b = B;
    double share = creal(a.value) == creal(b.value) ? 0.5 : creal(a.value) > creal(b.value);
    return tape_binary(t, share * a.value + (1 - share) * b.value, a, share, b, 1 - share);
}

FORMULA(relu) {
    return creal(A.value) > 0 ? A : zero;
}

FORMULA(sin) {
    return tape_unary(t, csin(A.value), A, ccos(A.value));
}

FORMULA(exp) {
    return tape_unary(t, cexp(A.value), A, cexp(A.value));
}

FORMULA(tanh) {
    double complex value = ctanh(A.value);
    return tape_unary(t, value, A, 1 - value * value);
}

FORMULA(clone) {
    return A;
}

FORMULA(copy) {
    return B;
}

FORMULA(fill) {
    (void)r, (void)position;
    return (scalar){0.75, NO_NODE};
}

FORMULA(zero) {
    (void)r, (void)position;
    return zero;
}

static scalar sum_along(tape *t, const request *r, int first, int step, int count) {
    scalar sum = zero;
    for (int i = 0; i < count; i++) {
        sum = tape_add(t, sum, at(r, 0, first + i * step));
    }
    return sum;
}

FORMULA(sum) {
    wk_ints shape = input_shape(r, 0);
    int step = (int)row_major_steps(shape).v[r->dim], size = (int)shape.v[r->dim];
    return sum_along(t, r, position / step * step * size + position % step, step, size);
}

FORMULA(cumsum) {
    int step = (int)row_major_steps(r->shape).v[r->dim], index = position / step % (int)r->shape.v[r->dim];
    return sum_along(t, r, position - index * step, step, index + 1);
}

FORMULA(cat) {
    int step = (int)row_major_steps(r->shape).v[r->dim];
    int first = step * (int)input_shape(r, 0).v[r->dim], second = step * (int)input_shape(r, 1).v[r->dim];
    int block = position / (first + second), within = position % (first + second);
    return within < first ? at(r, 0, block * first + within) : at(r, 1, block * second + within - first);
}

FORMULA(triu) {
    int rows = (int)r->shape.v[r->shape.n - 2], columns = (int)r->shape.v[r->shape.n - 1];
    return position % columns >= position / columns % rows ? A : zero;
}

/* Adds an element of the product of the last two inputs. Only the left one may have leading dimensions. */
static scalar add_product(tape *t, const request *r, int position, scalar sum) {
    int right = r->computation.input_count - 1;
    int inner = (int)input_shape(r, right).v[0], columns = (int)input_shape(r, right).v[1];
    for (int k = 0; k < inner; k++) {
        scalar a = at(r, right - 1, position / columns * inner + k);
        sum = tape_add(t, sum, tape_mul(t, a, at(r, right, k * columns + position % columns)));
    }
    return sum;
}

FORMULA(matmul) {
    return add_product(t, r, position, zero);
}

FORMULA(addmm) {
    return add_product(t, r, position, A);
}

/* Calls */

#define CALL(name, expression) \
    static wk_tensor *name##_call(call_form form, wk_tensor *out, wk_tensor *const *x, int dim) { \
        (void)form, (void)out, (void)dim; \
        return expression; \
    }
#define FRESH_OR_OUT(name, ...) (form == FRESH ? wk_##name(__VA_ARGS__) : wk_##name##_out(out, __VA_ARGS__))
#define ANY_FORM(name, ...) CALL(name, form == IN_PLACE ? wk_##name##_(__VA_ARGS__) : FRESH_OR_OUT(name, __VA_ARGS__))

ANY_FORM(add, x[0], x[1])
ANY_FORM(sub, x[0], x[1])
ANY_FORM(mul, x[0], x[1])
ANY_FORM(addcmul, x[0], x[1], x[2], -1)
ANY_FORM(lerp, x[0], x[1], x[2])
ANY_FORM(sin, x[0])
ANY_FORM(exp, x[0])
ANY_FORM(tanh, x[0])
ANY_FORM(cumsum, x[0], dim)
ANY_FORM(triu, x[0], 0)
ANY_FORM(addmm, x[0], x[1], x[2], 1, 1)
CALL(maximum, FRESH_OR_OUT(maximum, x[0], x[1]))
CALL(sum, FRESH_OR_OUT(sum_dims, x[0], WK_INTS(dim), false))
CALL(cat, FRESH_OR_OUT(cat, WK_TENSORS(x[0], x[1]), dim))
CALL(matmul, FRESH_OR_OUT(matmul, x[0], x[1]))
CALL(relu, form == FRESH ? wk_relu(x[0]) : wk_relu_(x[0]))
CALL(clone, wk_clone(x[0]))
CALL(copy, wk_copy_(x[0], x[1]))
CALL(fill, wk_fill_(x[0], 0.75))
CALL(zero, wk_zero_(x[0]))

#define EACH(name, expression) \
    static wk_status name##_each(wk_tensor **results, const wk_tensors *x) { \
        (void)results; \
        return expression; \
    }
#define EITHER_FORM(name, ...) \
    EACH(name, results ? wk_foreach_##name(results, __VA_ARGS__) : wk_foreach_##name##_(__VA_ARGS__))

EITHER_FORM(add, x[0], x[1])
EITHER_FORM(sub, x[0], x[1])
EITHER_FORM(mul, x[0], x[1])
EITHER_FORM(addcmul, x[0], x[1], x[2], -1)
EITHER_FORM(lerp, x[0], x[1], x[2])
EACH(copy, wk_foreach_copy_(x[0], x[1]))
EACH(zero, wk_foreach_zero_(x[0]))

enum { F = 1 << FRESH, W = 1 << IN_PLACE, O = 1 << OUT };
#define ROW(name, inputs, forms, rule, largest, ...) \
    { #name, inputs, forms, rule, largest, .call = name##_call, .element = name##_at, __VA_ARGS__ }

const operation operations[OPERATION_COUNT] = {
    ROW(add, 2, F | W | O, ELEMENT_WISE, INFINITY, .each = add_each),
    ROW(sub, 2, F | W | O, ELEMENT_WISE, INFINITY, .each = sub_each),
    ROW(mul, 2, F | W | O, ELEMENT_WISE, 16, .saves = {SAVES_B, SAVES_A}, .each = mul_each),
    ROW(addcmul, 3, F | W | O, ELEMENT_WISE, 16, .saves = {0, SAVES_C, SAVES_B}, .each = addcmul_each,
        .last_argument = "value=-1"),
    ROW(lerp, 3, F | W | O, ELEMENT_WISE, 16, .saves = {SAVES_C, SAVES_C, SAVES_A | SAVES_B}, .each = lerp_each),
    ROW(copy, 2, W, ELEMENT_WISE, INFINITY, .each = copy_each),
    ROW(zero, 1, W, ELEMENT_WISE, INFINITY, .each = zero_each),
    ROW(fill, 1, W, ELEMENT_WISE, INFINITY, .last_argument = "0.75"),
    ROW(clone, 1, F, ELEMENT_WISE, INFINITY, .saves = {0}),
    ROW(maximum, 2, F | O, ELEMENT_WISE, INFINITY, .saves = {SAVES_A | SAVES_B, SAVES_A | SAVES_B}),
    ROW(relu, 1, F | W, ELEMENT_WISE, INFINITY, .saves = {SAVES_RESULT}),
    ROW(sin, 1, F | W | O, ELEMENT_WISE, 64, .saves = {SAVES_A}),
    ROW(exp, 1, F | W | O, ELEMENT_WISE, 4, .saves = {SAVES_RESULT}),
    ROW(tanh, 1, F | W | O, ELEMENT_WISE, 64, .saves = {SAVES_RESULT}),
    ROW(sum, 1, F | O, REDUCES_DIM, INFINITY, .saves = {0}),
    ROW(cumsum, 1, F | W | O, ALONG_DIM, INFINITY, .saves = {0}),
    ROW(cat, 2, F | O, JOINS, INFINITY, .saves = {0}),
    ROW(triu, 1, F | W | O, ON_MATRICES, INFINITY, .saves = {0}),
    ROW(matmul, 2, F | O, PRODUCT, 16, .saves = {SAVES_B, SAVES_A}),
    ROW(addmm, 3, F | W | O, PRODUCT, 16, .saves = {0, SAVES_C, SAVES_B}),
};
