/* Reverse-mode differentiation of scalars. A value is never overwritten here, so every update is pure.
 *
 * Numbers are complex, and the imaginary part is a derivative along one fixed direction, times TAPE_STEP. Backward then
 * gives the gradient in the real part and the Hessian times that direction in the imaginary part, with no cancellation.
 */
#ifndef WICK_TESTS_CORE_PROGRAMS_TAPE_H
#define WICK_TESTS_CORE_PROGRAMS_TAPE_H

#include <complex.h>

#define TAPE_STEP 0x1p-200
enum { TAPE_CAPACITY = 1 << 15, NO_NODE = 0 };

typedef struct {
    double complex value;
    int node; /* NO_NODE for a constant */
} scalar;

typedef struct {
    int parents[2];
    double complex partials[2], adjoint;
    double tangent;
} tape_node;

typedef struct {
    int last;
    tape_node nodes[TAPE_CAPACITY];
} tape;

/* A new input, and its part of the direction. */
int tape_input(tape *t, double tangent);
/* A value with the history of `node`. */
scalar tape_read(const tape *t, double value, int node);

/* A function of one or two scalars, from its value and its partial derivatives. */
scalar tape_unary(tape *t, double complex value, scalar a, double complex by_a);
scalar tape_binary(tape *t, double complex value, scalar a, double complex by_a, scalar b, double complex by_b);
scalar tape_add(tape *t, scalar a, scalar b);
scalar tape_sub(tape *t, scalar a, scalar b);
scalar tape_mul(tape *t, scalar a, scalar b);

void tape_clear_adjoints(tape *t);
/* Passes the adjoints that the caller has set down to the inputs. Returns the largest, as a scale for rounding. */
double tape_backward(tape *t);

#endif
