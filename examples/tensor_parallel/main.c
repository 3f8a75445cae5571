/* wick-tensor-parallel: trains a two-layer perceptron whose hidden units are shared out among the ranks. Each rank also
 * trains the whole model alone, and the program fails unless the two agree. */
#include <stdlib.h>

#include "common/arguments.h"
#include "tensor_parallel/linear.h"

static const char usage[] =
    "Usage: mpirun -n RANKS wick-tensor-parallel [FLAGS]\n"
    "Trains a two-layer perceptron whose hidden units are shared out among the ranks, and prints each step's loss.\n"
    "Each rank also trains the whole model alone, and the program exits with 1 unless the two agree.\n"
    "\n"
    "  --device cpu|cuda   with cuda, one GPU a rank (default cpu)\n"
    "  --steps N           (default 20)\n";

enum { BATCH = 4, TOKENS = 6, WIDTH = 8, HIDDEN_PER_RANK = 8, PARAMETERS = 4 };
static const double tolerance = 1e-10; /* the two differ only in the order of float64 sums */

/* This rank's part of parameter i of the whole model, or of its gradient. The second bias is not cut up. */
static wk_tensor *own_part(wk_comm *comm, wk_tensor *whole, size_t i) {
    int64_t first = (int64_t)wk_comm_rank(comm) * HIDDEN_PER_RANK;
    return i == 3 ? whole : wk_slice(whole, i == 2, first, first + HIDDEN_PER_RANK, 1);
}

static wk_tensor *larger_difference(wk_tensor *so_far, wk_tensor *a, wk_tensor *b) {
    return wk_maximum(so_far, wk_detach(wk_max(wk_abs(wk_sub(a, b)))));
}

static void step(wk_comm *comm, wk_tensor **whole, wk_tensor **part, wk_device device, int64_t number) {
    wk_tensor *x = wk_randn(WK_INTS(BATCH, TOKENS, WIDTH), WK_F64, device, NULL), *target = wk_tanh(x);
    wk_tensor *own_x = wk_requires_grad_(wk_clone(x), true);
    wk_requires_grad_(x, true);

    wk_tensor *hidden = wk_relu(column_parallel_linear(comm, own_x, part[0], part[1]));
    wk_tensor *loss = wk_mse_loss(row_parallel_linear(comm, hidden, part[2], part[3]), target, NULL);
    wk_backward(loss);

    wk_tensor *alone = wk_linear(wk_relu(wk_linear(x, whole[0], whole[1])), whole[2], whole[3]);
    wk_tensor *loss_alone = wk_mse_loss(alone, target, NULL);
    wk_backward(loss_alone);

    wk_tensor *difference = larger_difference(wk_scalar(0), loss, loss_alone);
    difference = larger_difference(difference, wk_grad(own_x), wk_grad(x));
    for (size_t i = 0; i < PARAMETERS; i++) {
        difference = larger_difference(difference, wk_grad(part[i]), own_part(comm, wk_grad(whole[i]), i));
    }
    double largest = wk_item(wk_allreduce_(comm, difference, WK_REDUCE_MAX));
    if (!(largest <= tolerance)) {
        wk_error_set(WK_ERROR_USER, "the loss or a gradient differs from one process's by %g", largest);
    } else if (wk_comm_rank(comm) == 0) {
        printf("step %3lld  loss %.6f  largest difference from one process %.1e\n", (long long)number, wk_item(loss),
               largest);
    }
}

static void train(wk_comm *comm, wk_device device, int64_t steps) {
    int64_t hidden = (int64_t)wk_comm_size(comm) * HIDDEN_PER_RANK;
    const wk_ints shapes[] = {WK_INTS(hidden, WIDTH), WK_INTS(hidden), WK_INTS(WIDTH, hidden), WK_INTS(WIDTH)};
    wk_tensor *parameters[2 * PARAMETERS], **whole = parameters, **part = parameters + PARAMETERS;
    wk_manual_seed(0); /* all ranks draw the same model and the same data */
    for (size_t i = 0; i < PARAMETERS; i++) {
        whole[i] = wk_mul_scalar(wk_randn(shapes[i], WK_F64, device, NULL), 0.2);
        part[i] = wk_requires_grad_(wk_clone(own_part(comm, whole[i], i)), true);
        wk_requires_grad_(whole[i], true);
    }
    wk_adam_options options = WK_ADAM_DEFAULTS;
    options.lr = 0.02;
    wk_optimizer *optimizer = wk_adam_new((wk_tensors){parameters, (size_t)2 * PARAMETERS}, &options);
    for (int64_t number = 1; number <= steps && !wk_error(); number++) {
        wk_scope scope = wk_scope_begin();
        wk_optimizer_zero_grad(optimizer);
        step(comm, whole, part, device, number);
        wk_optimizer_step(optimizer);
        wk_scope_end(scope, NULL);
    }
    wk_optimizer_free(optimizer);
}

int main(int argc, char **argv) {
    (void)argc;
    wk_device device = WK_CPU;
    int64_t steps = 20;
    for (cursor c = {argv + 1, NULL, NULL}; *c.next; c.next++) {
        if (asks_for_help(&c)) {
            fputs(usage, stdout);
            return finish_program();
        }
        if (take(&c, "--device")) {
            device = device_value(&c);
        } else if (take(&c, "--steps")) {
            steps = count_from(&c, 1);
        } else {
            refuse_argument(&c);
        }
    }
    wk_comm *comm = wk_comm_new(NULL);
    wk_comm_device(comm, device.type, &device);
    train(comm, device, steps);
    wk_comm_free(comm);
    return finish_program();
}
