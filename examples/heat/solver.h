/* The host program: heat in a rod, u_t = k u_xx for x and t in [0, 1], with both ends held at zero. It knows nothing of
 * Wick. */
#ifndef WICK_EXAMPLES_HEAT_SOLVER_H
#define WICK_EXAMPLES_HEAT_SOLVER_H

enum { NODES = 65, FRAMES = 21 };

/* The solver keeps the rod's temperatures at evenly spaced times, as frames. */
typedef struct {
    double diffusivity;
    int frames; /* so far */
    double x[NODES], t[FRAMES], u[FRAMES][NODES];
} heat_solver;

/* Makes the first frame. */
void solver_start(heat_solver *solver, double diffusivity);
/* Makes the next. */
void solver_advance(heat_solver *solver);

double exact_temperature(double diffusivity, double x, double t);

#endif
