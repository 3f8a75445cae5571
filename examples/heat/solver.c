/* Explicit finite differences. */
#include "heat/solver.h"

#include <math.h>

static const double dx = 1.0 / (NODES - 1), frame_time = 1.0 / (FRAMES - 1);
/* Of k dt / dx^2. The scheme is stable up to 1/2, and at 1/6 its leading errors cancel. */
static const double largest_ratio = 1.0 / 6;

/* Two sine waves, each of which decays at its own rate. */
double exact_temperature(double diffusivity, double x, double t) {
    double decay = diffusivity * M_PI * M_PI * t;
    return sin(M_PI * x) * exp(-decay) + 0.5 * sin(2 * M_PI * x) * exp(-4 * decay);
}

void solver_start(heat_solver *solver, double diffusivity) {
    *solver = (heat_solver){.diffusivity = diffusivity, .frames = 1};
    for (int i = 0; i < NODES; i++) {
        solver->x[i] = i * dx;
        solver->u[0][i] = exact_temperature(diffusivity, solver->x[i], 0);
    }
}

static void diffuse(double *u, double ratio) {
    double left = u[0];
    for (int i = 1; i < NODES - 1; i++) {
        double here = u[i];
        u[i] += ratio * (left - 2 * here + u[i + 1]);
        left = here;
    }
}

void solver_advance(heat_solver *solver) {
    int frame = solver->frames++;
    solver->t[frame] = frame * frame_time;
    for (int i = 0; i < NODES; i++) {
        solver->u[frame][i] = solver->u[frame - 1][i];
    }
    double frame_ratio = solver->diffusivity * frame_time / (dx * dx);
    int steps = (int)ceil(frame_ratio / largest_ratio);
    for (int step = 0; step < steps; step++) {
        diffuse(solver->u[frame], frame_ratio / steps);
    }
}
