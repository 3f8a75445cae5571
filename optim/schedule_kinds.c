/* The kinds of schedule: pure functions from the step to a factor. */
#include <inttypes.h>
#include <math.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "optim/schedule.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_one_cycle_options, final_div_factor);
WKI_ASSERT_NO_TAIL_PADDING(wk_warmup_stable_decay_options, final_factor);

/* clang-format off */
#define NAMED(name) #name, #name "_schedule_new"
#define AT_LEAST(least) WKI_WHOLE(least, INFINITY)
#define POSITIVE {DBL_MIN, DBL_MAX, false, "be finite and above 0"}
#define STRATEGY WKI_WHOLE(0, WK_ANNEAL_SQRT)
/* clang-format on */

static wki_schedule_point factor_only(double factor) {
    return (wki_schedule_point){factor, NAN};
}

/* The value at `position` of a phase of that length. From its end on it is `to`, exactly. */
static double anneal(int64_t strategy, double from, double to, double position, double length) {
    if (position >= length) {
        return to;
    }
    if (strategy == WK_ANNEAL_COSINE) {
        return to + (from - to) * (1 + cos(M_PI * position / length)) / 2;
    }
    return from + (to - from) * (strategy == WK_ANNEAL_SQRT ? sqrt(position / length) : position / length);
}

static wki_schedule_point constant_at(const wk_schedule *self, int64_t step) {
    (void)step;
    return factor_only(self->numbers[0].real);
}

wk_schedule *wk_constant_schedule_new(double factor) {
    static const wki_schedule_kind kind = {NAMED(constant), constant_at, {{"factor", WKI_NOT_NEGATIVE}}};
    return wki_schedule_new((wk_schedule){&kind, .numbers = {{factor}}});
}

static wki_schedule_point linear_at(const wk_schedule *self, int64_t step) {
    const wki_schedule_number *n = self->numbers;
    return factor_only(anneal(WK_ANNEAL_LINEAR, n[1].real, n[2].real, (double)step, (double)n[0].whole));
}

wk_schedule *wk_linear_schedule_new(int64_t steps, double start_factor, double end_factor) {
    static const wki_schedule_kind kind = {
        NAMED(linear),
        linear_at,
        {{"steps", AT_LEAST(1)}, {"start_factor", WKI_NOT_NEGATIVE}, {"end_factor", WKI_NOT_NEGATIVE}}};
    return wki_schedule_new((wk_schedule){&kind, .numbers = {{.whole = steps}, {start_factor}, {end_factor}}});
}

static wki_schedule_point cosine_at(const wk_schedule *self, int64_t step) {
    const wki_schedule_number *n = self->numbers;
    return factor_only(anneal(WK_ANNEAL_COSINE, 1, n[1].real, (double)step, (double)n[0].whole));
}

wk_schedule *wk_cosine_schedule_new(int64_t steps, double final_factor) {
    static const wki_schedule_kind kind = {
        NAMED(cosine), cosine_at, {{"steps", AT_LEAST(1)}, {"final_factor", WKI_NOT_NEGATIVE}}};
    return wki_schedule_new((wk_schedule){&kind, .numbers = {{.whole = steps}, {final_factor}}});
}

static wki_schedule_point cosine_restarts_at(const wk_schedule *self, int64_t step) {
    int64_t length = self->numbers[0].whole;
    int64_t multiplier = self->numbers[1].whole;
    int64_t position = multiplier == 1 ? step % length : step;
    while (position >= length) {
        position -= length;
        length = length > INT64_MAX / multiplier ? INT64_MAX : length * multiplier;
    }
    return factor_only(anneal(WK_ANNEAL_COSINE, 1, self->numbers[2].real, (double)position, (double)length));
}

wk_schedule *wk_cosine_restarts_schedule_new(int64_t steps, int64_t multiplier, double final_factor) {
    static const wki_schedule_kind kind = {
        NAMED(cosine_restarts),
        cosine_restarts_at,
        {{"steps", AT_LEAST(1)}, {"multiplier", AT_LEAST(1)}, {"final_factor", WKI_NOT_NEGATIVE}}};
    return wki_schedule_new((wk_schedule){&kind, .numbers = {{.whole = steps}, {.whole = multiplier}, {final_factor}}});
}

static wki_schedule_point polynomial_at(const wk_schedule *self, int64_t step) {
    const wki_schedule_number *n = self->numbers;
    return factor_only(pow(anneal(WK_ANNEAL_LINEAR, 1, 0, (double)step, (double)n[0].whole), n[1].real));
}

wk_schedule *wk_polynomial_schedule_new(int64_t steps, double power) {
    static const wki_schedule_kind kind = {
        NAMED(polynomial), polynomial_at, {{"steps", AT_LEAST(1)}, {"power", POSITIVE}}};
    return wki_schedule_new((wk_schedule){&kind, .numbers = {{.whole = steps}, {power}}});
}

static wki_schedule_point step_at(const wk_schedule *self, int64_t step) {
    int64_t drops = step / self->numbers[0].whole;
    return factor_only(pow(self->numbers[1].real, (double)drops));
}

wk_schedule *wk_step_schedule_new(int64_t step_size, double gamma) {
    static const wki_schedule_kind kind = {
        NAMED(step), step_at, {{"step_size", AT_LEAST(1)}, {"gamma", WKI_NOT_NEGATIVE}}};
    return wki_schedule_new((wk_schedule){&kind, .numbers = {{.whole = step_size}, {gamma}}});
}

static wki_schedule_point multi_step_at(const wk_schedule *self, int64_t step) {
    size_t passed = 0;
    for (size_t i = 0; i < self->milestone_count; i++) {
        passed += self->milestones[i] <= step;
    }
    return factor_only(pow(self->numbers[0].real, (double)passed));
}

wk_schedule *wk_multi_step_schedule_new(const int64_t *milestones, size_t count, double gamma) {
    static const wki_schedule_kind kind = {NAMED(multi_step), multi_step_at, {{"gamma", WKI_NOT_NEGATIVE}}};
    if (count > 0 && !milestones) {
        wk_error_set(WK_ERROR_ARGUMENT, "multi_step_schedule_new(): the milestones are NULL");
        return NULL;
    }
    int64_t *copy = wki_alloc_array(count, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++) {
        copy[i] = milestones[i];
        if (copy[i] < 0) {
            wk_error_set(WK_ERROR_ARGUMENT, "multi_step_schedule_new(): the milestone %" PRId64 " is negative",
                         copy[i]);
        }
    }
    return wki_schedule_new((wk_schedule){&kind, {{gamma}}, .milestones = copy, .milestone_count = count});
}

static wki_schedule_point exponential_at(const wk_schedule *self, int64_t step) {
    return factor_only(pow(self->numbers[0].real, (double)step));
}

wk_schedule *wk_exponential_schedule_new(double gamma) {
    static const wki_schedule_kind kind = {NAMED(exponential), exponential_at, {{"gamma", WKI_NOT_NEGATIVE}}};
    return wki_schedule_new((wk_schedule){&kind, .numbers = {{gamma}}});
}

enum {
    TOTAL_STEPS,
    CYCLE_STRATEGY,
    CYCLES_MOMENTUM,
    THREE_PHASE,
    PCT_START,
    BASE_MOMENTUM,
    MAX_MOMENTUM,
    DIV,
    FINAL_DIV
};

/* The curve joins corners, which like PyTorch's need not lie on whole steps. */
static wki_schedule_point one_cycle_at(const wk_schedule *self, int64_t step) {
    const wki_schedule_number *n = self->numbers;
    double peak = n[PCT_START].real * (double)n[TOTAL_STEPS].whole - 1;
    double first = 1 / n[DIV].real;
    struct {
        double step, factor, momentum;
    } corners[] = {{0, first, n[MAX_MOMENTUM].real},
                   {peak, 1, n[BASE_MOMENTUM].real},
                   {2 * peak, first, n[MAX_MOMENTUM].real},
                   {(double)(n[TOTAL_STEPS].whole - 1), first / n[FINAL_DIV].real, n[MAX_MOMENTUM].real}};
    int last = n[THREE_PHASE].whole ? 3 : 2;
    corners[last] = corners[3];
    double at = fmin((double)step, corners[last].step);
    int end = 1;
    while (end < last && at > corners[end].step) {
        end++;
    }
    double position = at - corners[end - 1].step;
    double length = corners[end].step - corners[end - 1].step;
    int64_t strategy = n[CYCLE_STRATEGY].whole;
    double momentum = anneal(strategy, corners[end - 1].momentum, corners[end].momentum, position, length);
    return (wki_schedule_point){anneal(strategy, corners[end - 1].factor, corners[end].factor, position, length),
                                n[CYCLES_MOMENTUM].whole ? momentum : NAN};
}

wk_status wk_one_cycle_options_init(wk_one_cycle_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_one_cycle_options)WK_ONE_CYCLE_DEFAULTS, "wk_one_cycle_options");
}

wk_schedule *wk_one_cycle_schedule_new(int64_t total_steps, const wk_one_cycle_options *options) {
    static const wki_schedule_kind kind = {NAMED(one_cycle),
                                           one_cycle_at,
                                           {[TOTAL_STEPS] = {"total_steps", AT_LEAST(1)},
                                            [CYCLE_STRATEGY] = {"anneal_strategy", STRATEGY},
                                            [CYCLES_MOMENTUM] = {"cycle_momentum", WKI_FLAG},
                                            [THREE_PHASE] = {"three_phase", WKI_FLAG},
                                            [PCT_START] = {"pct_start", WKI_UP_TO_ONE},
                                            [BASE_MOMENTUM] = {"base_momentum", WKI_NOT_NEGATIVE},
                                            [MAX_MOMENTUM] = {"max_momentum", WKI_NOT_NEGATIVE},
                                            [DIV] = {"div_factor", POSITIVE},
                                            [FINAL_DIV] = {"final_div_factor", POSITIVE}}};
    wk_one_cycle_options o = WK_ONE_CYCLE_DEFAULTS;
    wki_options_read(&o, options, "wk_one_cycle_options");
    return wki_schedule_new((wk_schedule){&kind, .numbers = {{.whole = total_steps},
                                                             {.whole = o.anneal_strategy},
                                                             {.whole = o.cycle_momentum},
                                                             {.whole = o.three_phase},
                                                             {o.pct_start},
                                                             {o.base_momentum},
                                                             {o.max_momentum},
                                                             {o.div_factor},
                                                             {o.final_div_factor}}});
}

enum { WARMUP_STEPS, STABLE_STEPS, DECAY_STEPS, DECAY_STRATEGY, START_FACTOR, FINAL_FACTOR };

static wki_schedule_point warmup_stable_decay_at(const wk_schedule *self, int64_t step) {
    const wki_schedule_number *n = self->numbers;
    int64_t warm = step - n[WARMUP_STEPS].whole;
    if (warm < n[STABLE_STEPS].whole) {
        return factor_only(
            anneal(WK_ANNEAL_LINEAR, n[START_FACTOR].real, 1, (double)step, (double)n[WARMUP_STEPS].whole));
    }
    return factor_only(anneal(n[DECAY_STRATEGY].whole, 1, n[FINAL_FACTOR].real, (double)(warm - n[STABLE_STEPS].whole),
                              (double)n[DECAY_STEPS].whole));
}

wk_status wk_warmup_stable_decay_options_init(wk_warmup_stable_decay_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_warmup_stable_decay_options)WK_WARMUP_STABLE_DECAY_DEFAULTS,
                            "wk_warmup_stable_decay_options");
}

wk_schedule *wk_warmup_stable_decay_schedule_new(int64_t warmup_steps, int64_t stable_steps, int64_t decay_steps,
                                                 const wk_warmup_stable_decay_options *options) {
    static const wki_schedule_kind kind = {NAMED(warmup_stable_decay),
                                           warmup_stable_decay_at,
                                           {[WARMUP_STEPS] = {"warmup_steps", AT_LEAST(0)},
                                            [STABLE_STEPS] = {"stable_steps", AT_LEAST(0)},
                                            [DECAY_STEPS] = {"decay_steps", AT_LEAST(0)},
                                            [DECAY_STRATEGY] = {"anneal_strategy", STRATEGY},
                                            [START_FACTOR] = {"start_factor", WKI_NOT_NEGATIVE},
                                            [FINAL_FACTOR] = {"final_factor", WKI_NOT_NEGATIVE}}};
    wk_warmup_stable_decay_options o = WK_WARMUP_STABLE_DECAY_DEFAULTS;
    wki_options_read(&o, options, "wk_warmup_stable_decay_options");
    return wki_schedule_new((wk_schedule){&kind, .numbers = {{.whole = warmup_steps},
                                                             {.whole = stable_steps},
                                                             {.whole = decay_steps},
                                                             {.whole = o.anneal_strategy},
                                                             {o.start_factor},
                                                             {o.final_factor}}});
}

/* A momentum is that of `after` at its start throughout the warm-up. */
static wki_schedule_point warmup_at(const wk_schedule *self, int64_t step) {
    int64_t steps = self->numbers[0].whole;
    const wk_schedule *after = self->after;
    wki_schedule_point point = after ? after->kind->at(after, step > steps ? step - steps : 0) : factor_only(1);
    point.factor = anneal(WK_ANNEAL_LINEAR, self->numbers[1].real, point.factor, (double)step, (double)steps);
    return point;
}

wk_schedule *wk_warmup_schedule_new(int64_t steps, double start_factor, wk_schedule *after) {
    static const wki_schedule_kind kind = {
        NAMED(warmup), warmup_at, {{"steps", AT_LEAST(0)}, {"start_factor", WKI_NOT_NEGATIVE}}};
    return wki_schedule_new((wk_schedule){&kind, {{.whole = steps}, {start_factor}}, .after = after});
}

static wki_schedule_point sequential_at(const wk_schedule *self, int64_t step) {
    int64_t steps = self->numbers[0].whole;
    return step < steps ? self->first->kind->at(self->first, step) : self->after->kind->at(self->after, step - steps);
}

wk_schedule *wk_sequential_schedule_new(wk_schedule *first, int64_t steps, wk_schedule *after) {
    static const wki_schedule_kind kind = {NAMED(sequential), sequential_at, {{"steps", AT_LEAST(0)}}};
    if (!first || !after || first == after) {
        wk_error_set(WK_ERROR_ARGUMENT, "sequential_schedule_new(): %s",
                     first && after ? "the two schedules are the same one" : "a schedule is NULL");
    }
    return wki_schedule_new((wk_schedule){&kind, {{.whole = steps}}, first, .after = first == after ? NULL : after});
}

static wki_schedule_point lambda_at(const wk_schedule *self, int64_t step) {
    return factor_only(self->function(step, self->user));
}

wk_schedule *wk_lambda_schedule_new(wk_schedule_fn factor, void *user) {
    static const wki_schedule_kind kind = {NAMED(lambda), .at = lambda_at};
    if (!factor) {
        wk_error_set(WK_ERROR_ARGUMENT, "lambda_schedule_new(): the function is NULL");
    }
    return wki_schedule_new((wk_schedule){&kind, .function = factor, .user = user});
}
