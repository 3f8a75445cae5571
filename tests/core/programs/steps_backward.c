/* The step that runs backward from a few tensors, to the first order or the second, and compares every leaf's gradient.
 */
#include "tests/core/programs/program.h"

enum { MAX_OUTPUTS = 3 };

typedef struct {
    size_t count;
    int tensors[MAX_OUTPUTS];
    double upstream[MAX_OUTPUTS][MAX_CELLS];
    reach reach;
} outputs;

static bool is_leaf(model *m, int t) {
    return family_of(m, t)->leaf && !is_view(m, t);
}

/* With `safe`, only tensors from which backward is not allowed to refuse. */
static bool may_be_output(model *m, int t, bool safe) {
    m->must = m->may = 0;
    model_use(m, t);
    return requires_grad(m, t) && !m->now.tensors[t].cut &&
           !(safe && (m->must || m->may || model_reach(m, t).overwritten));
}

static void draw_outputs(program *p, outputs *o, bool safe) {
    *o = (outputs){.count = 0};
    for (int left = 1 + draw(p, MAX_OUTPUTS); left > 0; left--) {
        int found = NO_TENSOR, total = 0;
        for (int t = 0; t < p->model.now.tensor_count; t++) {
            if (may_be_output(&p->model, t, safe)) {
                reach r = model_reach(&p->model, t);
                int weight = 1 << 2 * (r.any_op + r.writes + r.through_view);
                total += weight;
                found = draw(p, total) < weight ? t : found;
            }
        }
        if (found != NO_TENSOR) {
            draw_values(p, o->upstream[o->count], elements_of(p, found)->count);
            o->tensors[o->count++] = found;
        }
    }
}

static void direction_of(model *m, int leaf, double *direction) {
    const elements *at = &m->now.tensors[leaf].at;
    for (int i = 0; i < at->count; i++) {
        direction[i] = m->tape.nodes[family_of(m, leaf)->nodes[at->cells[i]]].tangent;
    }
}

/* Adds to each leaf's gradient the Hessian of the outputs times the tape's direction. */
static void call_second_order(program *p, wk_tensors from, wk_backward_options options) {
    wk_tensor *leaves[MAX_TENSORS], *grads[MAX_TENSORS] = {NULL}, *directions[MAX_TENSORS];
    size_t count = 0, kept = 0;
    say(p, ", directions={");
    for (int t = 0; t < p->model.now.tensor_count; t++) {
        if (is_leaf(&p->model, t)) {
            double direction[MAX_CELLS];
            direction_of(&p->model, t, direction);
            say(p, "%st%02d: ", count ? ", " : "", t);
            say_values(p, elements_of(p, t)->shape, direction);
            leaves[count] = p->actual[t];
            directions[count++] = wk_from_array(direction, elements_of(p, t)->shape, WK_F64, WK_CPU);
        }
    }
    say(p, "}");
    options.create_graph = options.allow_unused = true;
    wk_autograd_grad(grads, from, (wk_tensors){leaves, count}, &options);
    for (size_t i = 0; i < count && !wk_error(); i++) {
        if (grads[i] && wk_requires_grad(grads[i])) {
            grads[kept] = grads[i];
            directions[kept++] = directions[i];
        }
    }
    if (kept > 0) {
        options.create_graph = options.allow_unused = false;
        options.upstream = (wk_tensors){directions, kept};
        wk_autograd_backward((wk_tensors){grads, kept}, WK_NO_TENSORS, &options);
    }
}

static void call_backward(program *p, const outputs *o, bool second_order, bool retain_graph) {
    wk_tensor *from[MAX_OUTPUTS], *upstream[MAX_OUTPUTS];
    say(p, "backward(");
    for (size_t i = 0; i < o->count; i++) {
        wk_ints shape = elements_of(p, o->tensors[i])->shape;
        say(p, "%s(t%02d, ", i ? ", " : "", o->tensors[i]);
        say_values(p, shape, o->upstream[i]);
        say(p, ")");
        from[i] = p->actual[o->tensors[i]];
        upstream[i] = wk_from_array(o->upstream[i], shape, WK_F64, WK_CPU);
    }
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.retain_graph = retain_graph;
    options.upstream = (wk_tensors){upstream, o->count};
    if (second_order) {
        call_second_order(p, (wk_tensors){from, o->count}, options);
    } else {
        wk_autograd_backward((wk_tensors){from, o->count}, WK_NO_TENSORS, &options);
    }
    say(p, "%s)", retain_graph ? ", retain_graph=True" : "");
}

/* Returns the scale of the gradients. */
static double model_backward(model *m, outputs *o) {
    tape_clear_adjoints(&m->tape);
    for (size_t k = 0; k < o->count; k++) {
        int t = o->tensors[k];
        reach r = model_reach(m, t);
        model_use(m, t);
        m->may |= (unsigned)r.overwritten << REFUSED_OVERWRITTEN;
        o->reach.any_op |= r.any_op;
        o->reach.writes |= r.writes;
        o->reach.through_view |= r.through_view;
        for (int i = 0; i < m->now.tensors[t].at.count; i++) {
            m->tape.nodes[model_read(m, t, i).node].adjoint += o->upstream[k][i];
        }
    }
    for (int f = 0; f < m->now.family_count; f++) {
        m->may |= (unsigned)m->now.families[f].reshaped << REFUSED_RESHAPED_LEAF;
    }
    return tape_backward(&m->tape);
}

/* After a refusal the script still gets the right gradients, by which PyTorch is judged if it goes through. */
static void compare_gradients(program *p, int leaf, bool second_order, double tolerance) {
    family *f = family_of(&p->model, leaf);
    const elements *at = elements_of(p, leaf);
    double expected[MAX_CELLS];
    for (int i = 0; i < at->count; i++) {
        double complex adjoint = p->model.tape.nodes[f->nodes[at->cells[i]]].adjoint;
        expected[i] = f->grads[at->cells[i]] + (second_order ? cimag(adjoint) / TAPE_STEP : creal(adjoint));
        f->grads[at->cells[i]] = p->refused ? f->grads[at->cells[i]] : expected[i];
    }
    char name[24];
    snprintf(name, sizeof name, "t%02d.grad", leaf);
    expect_values(p, name, wk_grad(p->actual[leaf]), at->shape, expected, tolerance);
}

static bool try_backward(program *p, bool safe, bool retain_graph) {
    outputs o;
    draw_outputs(p, &o, safe);
    if (o.count == 0) {
        return false;
    }
    bool second_order = chance(p, 20);
    step_open(p, false);
    call_backward(p, &o, second_order, retain_graph || second_order);
    step_called(p);
    double scale = model_backward(&p->model, &o);
    p->largest_gradient = scale > p->largest_gradient ? scale : p->largest_gradient;
    bool accepted = step_close(p);
    for (int t = 0; t < p->model.now.tensor_count && !p->failed; t++) {
        if (is_leaf(&p->model, t)) {
            compare_gradients(p, t, second_order, 1e-12 * p->largest_gradient * p->largest);
        }
    }
    p->reached.any_op |= accepted && o.reach.any_op;
    p->reached.writes |= accepted && o.reach.writes;
    p->reached.through_view |= accepted && o.reach.through_view;
    p->second_order |= accepted && o.reach.any_op && second_order;
    return accepted;
}

/* A refused backward must leave the graph and the gradients as they were, which the second try shows. */
void step_backward(program *p, bool last) {
    if (!try_backward(p, false, !last) && !p->failed) {
        try_backward(p, true, !last);
    }
}
