/* wick-heat: a physics-informed network that trains inside a running solver, on the solver's own arrays. */
#include <math.h>

#include "common/arguments.h"
#include "heat/solver.h"

static const char usage[] =
    "Usage: wick-heat [FLAGS]\n"
    "Solves the heat equation u_t = k u_xx in a rod. While the solver runs, a float64 network u(x, t) trains on its\n"
    "arrays, with no copy: it must fit nine thermometers, and obey the equation between them. It is not told k, and\n"
    "finds it. Prints that k, and the network's largest error against the exact solution. Exits with 1 if k is more\n"
    "than 5% off.\n"
    "\n"
    "  --diffusivity K   the solver's k, above 0 and below 1; from 0.3 on it needs more steps (default 0.1)\n"
    "  --steps N         of the optimizer, after each of the solver's 20 frames (default 150)\n"
    "  --seed N          for the initial weights, and the points at which the equation is tested (default 0)\n";

enum { WIDTH = 24, SENSOR_SPACING = 8, TEST_POINTS = 64 };
static const double first_guess = 0.3, learning_rate = 0.02, tolerance = 0.05;
static const double misfit_weight = 10; /* a flat u obeys the equation too, so the readings must count for more */

typedef struct {
    wk_tensor *x, *t, *u; /* the solver's arrays: [NODES], [FRAMES, 1] and [FRAMES, NODES] */
    wk_module *network;
} learner;

static wk_tensor *wrap(double *array, wk_ints shape) {
    return wk_from_blob(array, shape, WK_NO_DIMS, WK_F64, WK_CPU, NULL, NULL);
}

/* The diffusivity is a parameter like the weights, and its logarithm keeps it positive. */
static wk_module *network_new(void) {
    wk_linear_options f64 = WK_LINEAR_DEFAULTS;
    f64.dtype = WK_F64;
    wk_module *network = wk_sequential_new(WK_MODULES(wk_linear_new(2, WIDTH, &f64), wk_tanh_new(NULL),
                                                      wk_linear_new(WIDTH, WIDTH, &f64), wk_tanh_new(NULL),
                                                      wk_linear_new(WIDTH, 1, &f64)));
    wk_register_parameter(network, "log_k", wk_full(WK_NO_DIMS, log(first_guess), WK_F64, WK_CPU));
    return wk_module_finish(network);
}

static wk_tensor *diffusivity_of(wk_module *network) {
    return wk_exp(wk_get_parameter(network, "log_k"));
}

/* u(x, t), where x and t broadcast to `shape`. The network sees both in [-2, 2], where tanh bends. */
static wk_tensor *temperature(wk_module *network, wk_tensor *x, wk_tensor *t, wk_ints shape) {
    wk_tensor *points = wk_stack(WK_TENSORS(wk_expand(x, shape), wk_expand(t, shape)), -1);
    return wk_squeeze(wk_forward(network, wk_mul_scalar(wk_sub_scalar(points, 0.5), 4)), -1);
}

/* Each y depends on its own x alone, so the gradient of their sum holds every dy/dx. It can be differentiated again. */
static wk_tensor *derivative(wk_tensor *y, wk_tensor *x) {
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = true;
    wk_tensor *slope = NULL;
    wk_autograd_grad(&slope, WK_TENSORS(wk_sum(y)), WK_TENSORS(x), &options);
    return slope;
}

/* How far the network is from u_t = k u_xx, at random points up to the present. */
static wk_tensor *residual(wk_module *network, double now) {
    wk_ints shape = WK_INTS(TEST_POINTS);
    wk_tensor *x = wk_requires_grad_(wk_rand(shape, WK_F64, WK_CPU, NULL), true);
    wk_tensor *t = wk_requires_grad_(wk_mul_scalar(wk_rand(shape, WK_F64, WK_CPU, NULL), now), true);
    wk_tensor *u = temperature(network, x, t, shape);
    wk_tensor *u_t = derivative(u, t);
    wk_tensor *u_xx = derivative(derivative(u, x), x);
    return wk_mse_loss(u_t, wk_mul(diffusivity_of(network), u_xx), NULL);
}

/* How far it is from the thermometers' readings so far, which are views of the solver's arrays. */
static wk_tensor *misfit(const learner *self, int frames) {
    wk_tensor *x = wk_slice(self->x, 0, 0, NODES, SENSOR_SPACING);
    wk_tensor *t = wk_slice(self->t, 0, 0, frames, 1);
    wk_tensor *readings = wk_slice(wk_slice(self->u, 0, 0, frames, 1), 1, 0, NODES, SENSOR_SPACING);
    return wk_mse_loss(temperature(self->network, x, t, wk_shape(readings)), readings, NULL);
}

static void solve_and_learn(heat_solver *solver, const learner *self, int64_t steps_per_frame) {
    wk_adam_options options = WK_ADAM_DEFAULTS;
    options.lr = learning_rate;
    wk_optimizer *optimizer = wk_adam_new(wk_parameters(self->network), &options);
    wk_schedule *schedule = wk_cosine_schedule_new(steps_per_frame * (FRAMES - 1), 0);
    for (int64_t step = 0; solver->frames < FRAMES && !wk_error();) {
        solver_advance(solver);
        wk_increment_version(self->t); /* Wick cannot see the solver's writes */
        wk_increment_version(self->u);

        double now = solver->t[solver->frames - 1], loss_value = 0, k = 0;
        for (int64_t i = 0; i < steps_per_frame && !wk_error(); i++, step++) {
            wk_scope scope = wk_scope_begin();
            wk_tensor *fit = wk_mul_scalar(misfit(self, solver->frames), misfit_weight);
            wk_tensor *loss = wk_add(fit, residual(self->network, now));
            wk_optimizer_zero_grad(optimizer);
            wk_backward(loss);
            wk_schedule_apply(schedule, optimizer, step);
            wk_optimizer_step(optimizer);
            loss_value = wk_item(loss);
            k = wk_item(diffusivity_of(self->network));
            wk_scope_end(scope, NULL);
        }
        fprintf(stderr, "t %.2f  loss %.2e  k %.4f\n", now, loss_value, k);
    }
    wk_schedule_free(schedule);
    wk_optimizer_free(optimizer);
}

/* Over every node of every frame, most of which the network has never seen. */
static double largest_error(const heat_solver *solver, const learner *self) {
    double exact[FRAMES][NODES];
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int i = 0; i < NODES; i++) {
            exact[frame][i] = exact_temperature(solver->diffusivity, solver->x[i], solver->t[frame]);
        }
    }
    wk_ints shape = WK_INTS(FRAMES, NODES);
    wk_tensor *u = temperature(self->network, self->x, self->t, shape);
    return wk_item(wk_max(wk_abs(wk_sub(u, wk_from_array(exact, shape, WK_F64, WK_CPU)))));
}

static void run(double diffusivity, int64_t steps_per_frame) {
    heat_solver solver;
    solver_start(&solver, diffusivity);

    wk_scope scope = wk_scope_begin();
    learner self = {.x = wrap(solver.x, WK_INTS(NODES)),
                    .t = wrap(solver.t, WK_INTS(FRAMES, 1)),
                    .u = wrap(&solver.u[0][0], WK_INTS(FRAMES, NODES)),
                    .network = network_new()};
    solve_and_learn(&solver, &self, steps_per_frame);

    double found = wk_item(diffusivity_of(self.network)), error = largest_error(&solver, &self);
    if (!wk_error()) {
        printf("diffusivity=%.5f\nlargest_error=%.5f\n", found, error);
    }
    if (!(fabs(found - diffusivity) <= tolerance * diffusivity)) {
        wk_error_set(WK_ERROR_USER, "it found k = %g, but the solver's is %g. Give it more --steps.", found,
                     diffusivity);
    }
    wk_module_free(self.network);
    wk_scope_end(scope, NULL); /* before the solver's arrays go */
}

int main(int argc, char **argv) {
    (void)argc;
    double diffusivity = 0.1;
    int64_t steps_per_frame = 150;
    for (cursor c = {argv + 1, NULL, NULL}; *c.next; c.next++) {
        if (asks_for_help(&c)) {
            fputs(usage, stdout);
            return finish_program();
        }
        if (take(&c, "--diffusivity")) {
            diffusivity = positive_number(&c, 1);
        } else if (take(&c, "--steps")) {
            steps_per_frame = count_from(&c, 1);
        } else if (take(&c, "--seed")) {
            wk_manual_seed(whole_number(&c, 0, UINT64_MAX));
        } else {
            refuse_argument(&c);
        }
    }
    run(diffusivity, steps_per_frame);
    return finish_program();
}
