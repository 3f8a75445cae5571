/* The steps that compute: an op in any of its forms, or a foreach op, on operands that often overlap. */
#include <math.h>
#include <string.h>

#include "tests/core/programs/operations.h"
#include "tests/core/programs/program.h"

enum { MAX_ENTRIES = 3 };

static bool broadcasts_to(wk_ints shape, wk_ints target) {
    bool fits = shape.n <= target.n;
    for (int d = 0; fits && d < shape.n; d++) {
        fits = shape.v[d] == 1 || shape.v[d] == target.v[target.n - shape.n + d];
    }
    return fits;
}

/* A tensor of this shape, or one that broadcasts to it, most often from the storage of `near`. It may take a step to
 * make one. */
static int draw_operand(program *p, wk_ints shape, bool exact, int near) {
    model *m = &p->model;
    int found = NO_TENSOR, total = 0;
    for (int t = 0; t < m->now.tensor_count; t++) {
        wk_ints own = elements_of(p, t)->shape;
        if (exact ? same_shape(own, shape) : broadcasts_to(own, shape)) {
            int weight = t != near && storage_of(m, t) == storage_of(m, near) ? 4 : 1;
            total += weight;
            found = draw(p, total) < weight ? t : found;
        }
    }
    if (found != NO_TENSOR && chance(p, total > 1 ? 70 : 25)) {
        return found;
    }
    found = chance(p, 35) ? step_strided(p, family_of(m, near)->base, shape) : NO_TENSOR;
    found = found == NO_TENSOR ? step_source(p, shape, chance(p, 60)) : found;
    return found == NO_TENSOR ? near : found; /* the program has failed */
}

/* Most often one that may be written, and of those, a view. */
static int draw_destination(program *p) {
    int t = draw_tensor(p);
    for (int tries = chance(p, 90) ? 6 : 0; tries > 0; tries--) {
        if (model_write_refusals(&p->model, t, true) || (tries > 3 && !is_view(&p->model, t))) {
            t = draw_tensor(p);
        }
    }
    return t;
}

static void draw_factors(program *p, request *r, wk_ints shape) {
    int *inputs = r->computation.inputs;
    int size = 1 + draw(p, 3);
    int64_t last = shape.v[shape.n - 1];
    if (r->op->input_count == 2) {
        inputs[1] = draw_operand(p, WK_INTS(last, size), true, inputs[0]);
        r->shape.v[shape.n - 1] = size;
    } else {
        inputs[1] = draw_operand(p, WK_INTS(shape.v[0], size), true, inputs[0]);
        inputs[2] = draw_operand(p, WK_INTS(size, last), true, inputs[0]);
    }
}

/* Whether the first input suits the op, with room for the largest result. */
static bool suits(const operation *op, wk_ints shape) {
    wk_ints room = shape;
    switch (op->rule) {
    case ELEMENT_WISE:
        return true;
    case ON_MATRICES:
        return shape.n >= 2;
    case PRODUCT:
        if (shape.n == 0 || (op->input_count == 3 && shape.n != 2) || shape.v[shape.n - 1] > MAX_CELLS / 3) {
            return false;
        }
        room.v[shape.n - 1] = 3;
        return shape_count(room) <= MAX_CELLS;
    default:
        /* An empty tensor's other dimensions are not bounded by its count. */
        return shape.n >= 1 && shape_count(shape) > 0 && (op->rule != JOINS || 2 * shape_count(shape) <= MAX_CELLS);
    }
}

/* Draws all but the op and its form. Returns false if they find no use. */
static bool draw_request(program *p, request *r) {
    computation *c = &r->computation;
    c->input_count = r->op->input_count;
    c->saves = r->op->saves;
    c->destination = c->inputs[0] = c->form == IN_PLACE ? draw_destination(p) : draw_tensor(p);
    wk_ints shape = r->shape = elements_of(p, c->inputs[0])->shape;
    if (!suits(r->op, shape)) {
        return false;
    }
    r->dim = draw(p, shape.n + (shape.n == 0));
    if (r->op->rule == PRODUCT) {
        draw_factors(p, r, shape);
    } else if (r->op->rule == REDUCES_DIM) {
        memmove(&r->shape.v[r->dim], &shape.v[r->dim + 1], (size_t)(--r->shape.n - r->dim) * sizeof(int64_t));
    } else if (r->op->rule == JOINS) {
        shape.v[r->dim] = 1 + draw(p, (int)shape.v[r->dim]);
        r->shape.v[r->dim] += shape.v[r->dim];
    }
    for (int i = 1; i < c->input_count && r->op->rule != PRODUCT; i++) {
        c->inputs[i] = draw_operand(p, shape, r->op->rule == JOINS, c->inputs[0]);
    }
    if (c->form == OUT) {
        c->destination = draw_operand(p, r->shape, true, c->inputs[0]);
    }
    bool tame = true;
    for (int i = 0; i < c->input_count; i++) {
        for (int k = 0; k < elements_of(p, c->inputs[i])->count; k++) {
            tame &= fabs(creal(model_read(&p->model, c->inputs[i], k).value)) <= r->op->largest_input;
        }
    }
    return tame && !p->failed;
}

static void note_overlap(program *p, const request *r) {
    const computation *c = &r->computation;
    const elements *written = elements_of(p, c->destination);
    for (int i = c->form == IN_PLACE; c->form != FRESH && i < c->input_count; i++) {
        const elements *read = elements_of(p, c->inputs[i]);
        bool in_step = r->op->rule == ELEMENT_WISE && same_shape(read->shape, written->shape) &&
                       memcmp(read->cells, written->cells, (size_t)read->count * sizeof(int)) == 0;
        if (storage_of(&p->model, c->inputs[i]) == storage_of(&p->model, c->destination) && !in_step &&
            (cell_set(read) & cell_set(written))) {
            note_torch_fault(p, "the destination overlaps an operand");
        }
    }
}

static void read_other_inputs(program *p, request *r) {
    for (int i = 1; i < r->computation.input_count; i++) {
        model_read_input(&p->model, &r->computation, i);
    }
}

static void run_in_model(program *p, request *r, wk_tensor *result) {
    model_read_input(&p->model, &r->computation, 0);
    scalar values[MAX_CELLS];
    for (int i = 0; i < shape_count(r->shape); i++) {
        values[i] = r->op->element(&p->model.tape, r, i);
    }
    elements fresh = adopt_fresh(p, r->computation.form == FRESH ? result : NULL, r->shape);
    model_compute(&p->model, &r->computation, values, &fresh);
}

static void say_last_argument(program *p, const operation *op, bool first) {
    if (op->last_argument) {
        say(p, "%s%s", first ? "" : ", ", op->last_argument);
    }
}

static void say_request(program *p, const request *r) {
    const computation *c = &r->computation;
    int first = c->form == IN_PLACE;
    if (c->form == FRESH) {
        say(p, "t%02d = ", p->model.now.tensor_count);
    } else if (c->form == IN_PLACE) {
        say(p, "t%02d.", c->destination);
    }
    say(p, "%s%s(", r->op->name, c->form == IN_PLACE ? "_" : "");
    for (int i = first; i < c->input_count; i++) {
        say(p, "%st%02d", i > first ? ", " : "", c->inputs[i]);
    }
    if (r->op->rule == REDUCES_DIM || r->op->rule == ALONG_DIM || r->op->rule == JOINS) {
        say(p, "%s%d", c->input_count > first ? ", " : "", r->dim);
    }
    say_last_argument(p, r->op, c->input_count == first);
    if (c->form == OUT) {
        say(p, ", out=t%02d", c->destination);
    }
    say(p, ")");
}

/* A form that the op has, among those of `allowed`. The first steps make something that may be written. */
static call_form draw_form(program *p, const operation *op, unsigned allowed) {
    static const call_form forms[] = {FRESH,    FRESH,    FRESH,    IN_PLACE, IN_PLACE,
                                      IN_PLACE, IN_PLACE, IN_PLACE, IN_PLACE, OUT};
    call_form drawn = p->model.now.tensor_count == 1 ? FRESH : forms[draw(p, 10)];
    while (!((op->forms & allowed) >> drawn & 1)) {
        drawn = forms[draw(p, 10)];
    }
    return drawn;
}

void step_compute(program *p) {
    int among = chance(p, 30) ? 3 : OPERATION_COUNT;
    request r = {.op = &operations[draw(p, among)]};
    computation *c = &r.computation;
    c->form = draw_form(p, r.op, ~0U);
    if (!draw_request(p, &r)) {
        return;
    }
    wk_tensor *inputs[MAX_INPUTS] = {NULL};
    for (int i = 0; i < c->input_count; i++) {
        inputs[i] = p->actual[c->inputs[i]];
    }
    note_overlap(p, &r);
    step_open(p, chance(p, c->form == OUT ? 75 : 8));
    step_may_starve(p);
    say_request(p, &r);
    wk_tensor *result = r.op->call(c->form, p->actual[c->destination], inputs, r.dim);
    step_called(p);
    read_other_inputs(p, &r);
    run_in_model(p, &r, result);
    step_close(p);
}

static void say_foreach(program *p, const request *entries, int count) {
    const operation *op = entries[0].op;
    bool fresh = entries[0].computation.form == FRESH;
    for (int e = 0; fresh && e < count; e++) {
        say(p, "t%02d, %s", p->model.now.tensor_count + e, e + 1 == count ? "= " : "");
    }
    say(p, "foreach(\"%s%s\"", op->name, fresh ? "" : "_");
    for (int i = 0; i < op->input_count; i++) {
        for (int e = 0; e < count; e++) {
            say(p, ", %st%02d%s", e ? "" : "[", entries[e].computation.inputs[i], e + 1 == count ? "]" : "");
        }
    }
    say_last_argument(p, op, false);
    say(p, ")");
}

/* Operands are read before any entry is written. Destinations that overlap each other are written in turn. */
void step_foreach(program *p) {
    const operation *op = NULL;
    while (!op || !op->each) {
        op = &operations[draw(p, OPERATION_COUNT)];
    }
    call_form drawn = draw_form(p, op, 1U << FRESH | 1U << IN_PLACE);
    request entries[MAX_ENTRIES];
    wk_tensor *lists[MAX_INPUTS][MAX_ENTRIES] = {{NULL}}, *results[MAX_ENTRIES] = {NULL};
    int count = 0;
    for (int left = 1 + draw(p, MAX_ENTRIES); left > 0; left--) {
        request *r = &entries[count];
        *r = (request){.op = op, .computation.form = drawn};
        if (draw_request(p, r)) {
            for (int i = 0; i < op->input_count; i++) {
                lists[i][count] = p->actual[r->computation.inputs[i]];
            }
            count++;
        }
    }
    if (count == 0 || p->failed) {
        return;
    }
    step_open(p, chance(p, 30));
    say_foreach(p, entries, count);
    size_t n = (size_t)count;
    op->each(drawn == FRESH ? results : NULL, (const wk_tensors[]){{lists[0], n}, {lists[1], n}, {lists[2], n}});
    step_called(p);
    for (int e = 0; e < count; e++) {
        read_other_inputs(p, &entries[e]);
    }
    for (int e = 0; e < count; e++) {
        run_in_model(p, &entries[e], results[e]);
    }
    step_close(p);
}
