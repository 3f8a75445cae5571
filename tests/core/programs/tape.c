/* Reverse-mode differentiation of scalars. */
#include "tests/core/programs/tape.h"

#include <math.h>
#include <stdlib.h>

static int push(tape *t, tape_node node) {
    if (t->last + 1 == TAPE_CAPACITY) {
        abort(); /* a program's limits keep it far below this */
    }
    t->nodes[++t->last] = node;
    return t->last;
}

int tape_input(tape *t, double tangent) {
    return push(t, (tape_node){.tangent = tangent});
}

scalar tape_read(const tape *t, double value, int node) {
    return (scalar){value + TAPE_STEP * t->nodes[node].tangent * I, node};
}

scalar tape_binary(tape *t, double complex value, scalar a, double complex by_a, scalar b, double complex by_b) {
    if (a.node == NO_NODE && b.node == NO_NODE) {
        return (scalar){value, NO_NODE};
    }
    return (scalar){value, push(t, (tape_node){{a.node, b.node}, {by_a, by_b}, 0, cimag(value) / TAPE_STEP})};
}

scalar tape_unary(tape *t, double complex value, scalar a, double complex by_a) {
    return tape_binary(t, value, a, by_a, (scalar){0, NO_NODE}, 0);
}

scalar tape_add(tape *t, scalar a, scalar b) {
    return tape_binary(t, a.value + b.value, a, 1, b, 1);
}

scalar tape_sub(tape *t, scalar a, scalar b) {
    return tape_binary(t, a.value - b.value, a, 1, b, -1);
}

scalar tape_mul(tape *t, scalar a, scalar b) {
    return tape_binary(t, a.value * b.value, a, b.value, b, a.value);
}

void tape_clear_adjoints(tape *t) {
    for (int i = 0; i <= t->last; i++) {
        t->nodes[i].adjoint = 0;
    }
}

double tape_backward(tape *t) {
    double largest = 0;
    for (int i = t->last; i > NO_NODE; i--) {
        const tape_node *node = &t->nodes[i];
        largest = fmax(largest, fabs(creal(node->adjoint)) + fabs(cimag(node->adjoint)) / TAPE_STEP);
        for (int k = 0; k < 2; k++) {
            t->nodes[node->parents[k]].adjoint += node->adjoint * node->partials[k];
        }
    }
    return largest;
}
