/* Drawing a program's steps, and holding Wick to the oracle after each. */
#include "tests/core/programs/program.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

enum { MAX_STEPS = 24, TENSORS_IN_A_STEP = 30 /* at most */ };

enum { STARVED_PERCENT = 6, STARVED_BYTES = 3000 /* about what one recorded write takes */ };

/* replay.py knows these words. */
static const struct {
    const char *words;
    wk_status status;
} refusals[REFUSAL_COUNT] = {
    [REFUSED_LEAF] = {"a leaf or its view is written", WK_ERROR_IN_PLACE},
    [REFUSED_RESTRICTED_WRITE] = {"a restricted view is written", WK_ERROR_IN_PLACE},
    [REFUSED_STALE_VIEW] = {"a restricted view is used after a write", WK_ERROR_IN_PLACE},
    [REFUSED_SELF_OVERLAP] = {"the destination overlaps itself", WK_ERROR_IN_PLACE},
    [REFUSED_OUT_WITH_GRAD] = {"out with grad", WK_ERROR_AUTOGRAD},
    [REFUSED_NO_SUCH_VIEW] = {"the strides allow no such view", WK_ERROR_SHAPE},
    [REFUSED_OUTSIDE_BASE] = {"as_strided leaves its base", WK_ERROR_SHAPE},
    [REFUSED_OVERWRITTEN] = {"a saved tensor was overwritten", WK_ERROR_VERSION},
    [REFUSED_OVERLAPPING_BASE] = {"the base overlaps itself", WK_ERROR_IN_PLACE},
    [REFUSED_LEAF_INSIDE] = {"the base holds a leaf", WK_ERROR_IN_PLACE},
    [REFUSED_LATE_LEAF] = {"a restricted view is older than its leaf", WK_ERROR_IN_PLACE},
    [REFUSED_RESHAPED_LEAF] = {"a leaf changes shape", WK_ERROR_AUTOGRAD},
    [REFUSED_MEMORY] = {"memory runs out", WK_ERROR_MEMORY},
};

int draw(program *p, int count) {
    uint64_t z = p->random += 0x9E3779B97F4A7C15; /* SplitMix64 */
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return (int)((z ^ z >> 31) % (uint64_t)count);
}

bool chance(program *p, int percent) {
    return draw(p, 100) < percent;
}

int draw_tensor(program *p) {
    int count = p->model.now.tensor_count;
    int among = chance(p, 60) && count > 4 ? 4 : count;
    return count - 1 - draw(p, among);
}

wk_ints draw_shape(program *p) {
    static const int ranks[] = {0, 1, 1, 2, 2, 2, 2, 3, 3}, sizes[] = {1, 2, 2, 3, 3, 3, 4};
    wk_ints shape = {.n = ranks[draw(p, 9)]};
    for (int d = 0; d < shape.n; d++) {
        shape.v[d] = sizes[draw(p, d < 2 ? 7 : 6)];
    }
    return shape;
}

void draw_values(program *p, double *values, int count) {
    for (int i = 0; i < count; i++) {
        values[i] = (draw(p, 32) - 15.5) / 8;
    }
}

void say(program *p, const char *format, ...) {
    FILE *files[] = {p->text, p->script};
    for (int i = 0; i < 2 && files[i]; i++) {
        va_list arguments;
        va_start(arguments, format);
        vfprintf(files[i], format, arguments);
        va_end(arguments);
    }
}

void say_ints(program *p, wk_ints ints) {
    say(p, "[");
    for (int d = 0; d < ints.n; d++) {
        say(p, "%s%d", d ? ", " : "", (int)ints.v[d]);
    }
    say(p, "]");
}

void say_values(program *p, wk_ints shape, const double *values) {
    say(p, "array(");
    say_ints(p, shape);
    for (int i = 0; i < shape_count(shape); i++) {
        say(p, ", %.17g", values[i]);
    }
    say(p, ")");
}

void fail(program *p, const char *format, ...) {
    if (!p->failed) {
        va_list arguments;
        va_start(arguments, format);
        fputs("# WRONG: ", p->text);
        vfprintf(p->text, format, arguments);
        fputc('\n', p->text);
        va_end(arguments);
    }
    p->failed = true;
}

void note_torch_fault(program *p, const char *fault) {
    if (p->script) {
        fprintf(p->script, "# fault: %s\n", fault);
    }
}

const elements *elements_of(const program *p, int t) {
    return &p->model.now.tensors[t].at;
}

elements adopt_fresh(program *p, wk_tensor *result, wk_ints shape) {
    p->actual[p->model.now.tensor_count] = result;
    elements row_major = pick_elements(NULL, shape, row_major_steps(shape), 0);
    if (!result || !same_shape(wk_shape(result), shape)) {
        return row_major;
    }
    elements at = pick_elements(NULL, shape, wk_strides(result), (int)wk_storage_offset(result));
    if (cell_set(&at) != cell_set(&row_major)) {
        fail(p, "a fresh result is not dense");
        return row_major;
    }
    return at;
}

void step_open(program *p, bool grad_off) {
    p->model.grad_off = grad_off;
    p->model.must = p->model.may = 0;
    wk_set_grad_enabled(!grad_off);
    say(p, "%s", grad_off ? "with no_grad(): " : "");
}

void step_may_starve(program *p) {
    if (chance(p, STARVED_PERCENT)) {
        p->model.may |= 1U << REFUSED_MEMORY;
        wk_memory_set_limit(WK_CPU, wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES) + (size_t)draw(p, STARVED_BYTES));
    }
}

void step_called(program *p) {
    wk_set_grad_enabled(true);
    p->status = wk_error();
    p->refused = p->status != WK_OK;
    if (p->refused) {
        snprintf(p->message, sizeof p->message, "%s", wk_error_message());
        wk_error_clear();
        p->before = p->model.now;
    }
    wk_memory_set_limit(WK_CPU, 0);
}

bool step_judge(program *p) {
    p->counts->steps++;
    p->model.grad_off = false;
    if (!p->refused) {
        say(p, "\n");
        if (p->model.must) {
            fail(p, "not refused, though %s", refusals[__builtin_ctz(p->model.must)].words);
        }
        return !p->failed;
    }
    p->model.now = p->before;
    bool explained = false;
    for (int i = 0; i < REFUSAL_COUNT; i++) {
        if ((p->model.must | p->model.may) >> i & 1) {
            say(p, "  # refused: %s", refusals[i].words);
            bool fits = !explained && refusals[i].status == p->status;
            p->counts->refusals[i] += fits;
            explained |= fits;
        }
    }
    say(p, "\n");
    if (!explained) {
        fail(p, "refused with status %d: %s", p->status, p->message);
    }
    return false;
}

static void write_expectation(program *p, const char *name, wk_ints shape, const double *values) {
    FILE *text = p->text;
    p->text = p->script;
    p->script = NULL;
    say(p, "    expect(%s, ", name);
    say_values(p, shape, values);
    say(p, ")\n");
    p->script = p->text;
    p->text = text;
}

/* Leaves Wick's values in `have`. */
static void compare(program *p, const char *name, const wk_tensor *actual, wk_ints shape, const double *values,
                    double tolerance, double *have) {
    int count = shape_count(shape);
    if (actual && (!same_shape(wk_shape(actual), shape) || wk_to_array(actual, have, (size_t)count, WK_F64))) {
        fail(p, "%s has the wrong shape", name);
        return;
    }
    for (int i = 0; i < count; i++) {
        if (!(fabs(have[i] - values[i]) <= tolerance)) {
            fail(p, "element %d of %s is %.17g, expected %.17g", i, name, have[i], values[i]);
        }
    }
}

void expect_values(program *p, const char *name, const wk_tensor *actual, wk_ints shape, const double *values,
                   double tolerance) {
    if (p->script) {
        write_expectation(p, name, shape, values);
    }
    if (!p->refused) {
        compare(p, name, actual, shape, values, tolerance, (double[MAX_CELLS]){0});
    }
}

/* The oracle takes over Wick's rounding, so that errors do not grow and both see the same ties. */
static void compare_tensor(program *p, int t) {
    const elements *at = elements_of(p, t);
    double *cells = storage_of(&p->model, t)->values;
    double values[MAX_CELLS] = {0}, have[MAX_CELLS] = {0};
    for (int i = 0; i < at->count; i++) {
        values[i] = cells[at->cells[i]];
        p->largest = fmax(p->largest, fabs(values[i]));
    }
    char name[] = {'t', (char)('0' + t / 10), (char)('0' + t % 10), '\0'};
    compare(p, name, p->actual[t], at->shape, values, 1e-13 * p->largest, have);
    for (int i = 0; i < at->count; i++) {
        cells[at->cells[i]] = have[i];
    }
    if (wk_requires_grad(p->actual[t]) != requires_grad(&p->model, t)) {
        fail(p, "%s should%s require grad", name, requires_grad(&p->model, t) ? "" : " not");
    }
}

bool step_close(program *p) {
    bool accepted = step_judge(p);
    for (int t = 0; t < p->model.now.tensor_count && !p->failed; t++) {
        compare_tensor(p, t);
    }
    return accepted && !p->failed;
}

static void write_final_values(program *p) {
    for (int t = 0; t < p->model.now.tensor_count; t++) {
        double values[MAX_CELLS] = {0};
        for (int i = 0; i < elements_of(p, t)->count; i++) {
            values[i] = creal(model_read(&p->model, t, i).value);
        }
        char name[16];
        snprintf(name, sizeof name, "t%02d", t);
        fputs("pass\n", p->script);
        write_expectation(p, name, elements_of(p, t)->shape, values);
    }
}

static void take_steps(program *p) {
    step_source(p, draw_shape(p), true);
    for (int left = 3 + draw(p, MAX_STEPS - 2); left > 0 && !p->failed; left--) {
        if (p->model.now.tensor_count + TENSORS_IN_A_STEP > MAX_TENSORS) {
            break;
        }
        int kind = draw(p, 100);
        if (kind < 48 || p->model.now.tensor_count == 1) {
            step_compute(p);
        } else if (kind < 80) {
            step_view(p);
        } else if (kind < 88) {
            step_alias(p);
        } else if (kind < 94) {
            step_foreach(p);
        } else if (kind < 97) {
            step_backward(p, false);
        } else {
            wk_ints shape = draw_shape(p);
            step_source(p, shape, chance(p, 50));
        }
    }
    if (!p->failed) {
        step_backward(p, true);
    }
}

static void run_program(program *p, uint64_t seed, FILE *log) {
    char *text = NULL;
    size_t length = 0;
    p->text = open_memstream(&text, &length);
    if (!p->text) {
        abort();
    }
    model_reset(&p->model);
    p->random = seed * 0xD1342543DE82EF95;
    p->largest = p->largest_gradient = 1;
    p->failed = p->second_order = false;
    p->reached = (reach){0};
    say(p, "# seed %" PRIu64 "\n", seed);

    size_t live = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_scope scope = wk_scope_begin();
    take_steps(p);
    if (p->script && !p->failed) {
        write_final_values(p);
    }
    wk_scope_end(scope, NULL);
    if (wk_error() || wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES) != live) {
        fail(p, "it leaves memory or an error behind: \"%s\"", wk_error_message());
    }
    wk_error_clear();

    fclose(p->text);
    if (p->failed) {
        fprintf(log, "%s\n", text);
    }
    free(text);
}

tally run_programs(uint64_t first_seed, uint64_t count, FILE *log, FILE *script) {
    tally counts = {0};
    program *p = calloc(1, sizeof *p);
    if (!p) {
        abort();
    }
    p->counts = &counts;
    p->script = script;
    bool checking = wk_set_check_aliasing(true);
    for (; counts.programs < count; counts.programs++) {
        run_program(p, first_seed + counts.programs, log);
        counts.failures += p->failed;
        counts.with_gradient += !p->failed && p->reached.any_op;
        counts.through_write += !p->failed && p->reached.writes;
        counts.through_view_write += !p->failed && p->reached.through_view;
        counts.second_order += !p->failed && p->second_order;
    }
    wk_set_check_aliasing(checking);
    free(p);
    return counts;
}

void print_tally(const tally *counts, FILE *file) {
    double percent = 100 / (double)counts->programs;
    fprintf(file, "%zu programs, %zu steps, %zu wrong\n", counts->programs, counts->steps, counts->failures);
    fprintf(file,
            "reached a gradient: %.1f%%; through a write: %.1f%%; through a view's: %.1f%%; of second order: %.1f%%\n",
            (double)counts->with_gradient * percent, (double)counts->through_write * percent,
            (double)counts->through_view_write * percent, (double)counts->second_order * percent);
    for (int i = 0; i < REFUSAL_COUNT; i++) {
        fprintf(file, "%9zu steps refused: %s\n", counts->refusals[i], refusals[i].words);
    }
}
