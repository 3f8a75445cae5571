/* Replays what optimizer_answers.py ran in PyTorch, a command a line, and compares the results. OPTIM_ANSWERS names
 * another file than the stored one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/optim/helpers.h"

enum { MAX_NUMBERS = 512, PARAMETERS = 3 };

typedef struct {
    int line;
    const char *words[2]; /* those that follow the command and are not numbers */
    double v[MAX_NUMBERS];
    size_t count;
} arguments;

/* One case. */
typedef struct {
    wk_scope scope;
    const char *kind;
    wk_tensor *parameters[PARAMETERS];
    wk_optimizer *optimizer;
    wk_schedule *schedule, *earlier_schedule;
    int64_t cycle_steps;
    wk_one_cycle_options cycle;
    wk_plateau_options plateau_options;
    wk_plateau *plateau;
    wk_ema *ema;
    wk_state *state, *expected;
    double rates[MAX_NUMBERS], tolerance;
    size_t rate_count;
} replay;

static void end_case(replay *r) {
    if (r->optimizer) {
        wk_state_free(r->state);
        wk_state_free(r->expected);
        wk_schedule_free(r->schedule);
        wk_plateau_free(r->plateau);
        wk_ema_free(r->ema);
        wk_optimizer_free(r->optimizer);
        wk_scope_end(r->scope, NULL);
    }
}

/* The last parameter lies in memory by columns. */
static void begin_case(replay *r, const arguments *a) {
    end_case(r);
    *r = (replay){wk_scope_begin(), .cycle = WK_ONE_CYCLE_DEFAULTS, .plateau_options = WK_PLATEAU_DEFAULTS};
    wk_dtype dtype = WK_F32;
    while (dtype < WK_BF16 && strcmp(wk_dtype_name(dtype), a->words[1]) != 0) {
        dtype++;
    }
    for (int k = 0; k < PARAMETERS; k++) {
        wk_tensor *p = wavy(WK_INTS((int64_t)a->v[k % 2], (int64_t)a->v[1 - k % 2]), k, dtype);
        r->parameters[k] = wk_requires_grad_(k == 2 ? by_columns(p) : p, true);
    }
    for (int kind = 0; kind < BUILT_IN_KINDS; kind++) {
        if (strcmp(kind_names[kind], a->words[0]) == 0) {
            r->kind = kind_names[kind];
            r->optimizer = default_optimizer(kind, (wk_tensors){r->parameters, PARAMETERS});
        }
    }
    ck_assert_ptr_nonnull(r->optimizer);
}

static void set(replay *r, const arguments *a) {
    wk_optimizer_set(r->optimizer, 0, a->words[0], a->v[0]);
}

static bool is_named(const arguments *a, const char *name) {
    return strcmp(a->words[0], name) == 0;
}

static void add_schedule(replay *r, const arguments *a) {
    const double *v = a->v;
    int64_t milestones[MAX_NUMBERS];
    for (size_t i = 1; i < a->count; i++) {
        milestones[i - 1] = (int64_t)v[i];
    }
    int64_t steps = (int64_t)v[0];
    r->earlier_schedule = r->schedule;
    r->schedule = is_named(a, "constant")     ? wk_constant_schedule_new(v[0])
                  : is_named(a, "linear")     ? wk_linear_schedule_new(steps, v[1], v[2])
                  : is_named(a, "cosine")     ? wk_cosine_schedule_new(steps, v[1])
                  : is_named(a, "restarts")   ? wk_cosine_restarts_schedule_new(steps, (int64_t)v[1], v[2])
                  : is_named(a, "polynomial") ? wk_polynomial_schedule_new(steps, v[1])
                  : is_named(a, "step")       ? wk_step_schedule_new(steps, v[1])
                  : is_named(a, "multi_step") ? wk_multi_step_schedule_new(milestones, a->count - 1, v[0])
                                              : wk_exponential_schedule_new(v[0]);
}

static void sequential(replay *r, const arguments *a) {
    r->schedule = wk_sequential_schedule_new(r->earlier_schedule, (int64_t)a->v[0], r->schedule);
}

static void warmup(replay *r, const arguments *a) {
    r->schedule = wk_warmup_schedule_new((int64_t)a->v[0], a->v[1], r->schedule);
}

static void warmup_stable_decay(replay *r, const arguments *a) {
    wk_warmup_stable_decay_options o = {sizeof o, (wk_anneal_strategy)a->v[3], a->v[4], a->v[5]};
    r->schedule = wk_warmup_stable_decay_schedule_new((int64_t)a->v[0], (int64_t)a->v[1], (int64_t)a->v[2], &o);
}

static void one_cycle(replay *r, const arguments *a) {
    r->cycle_steps = (int64_t)a->v[0];
}

#define SET_IF_NAMED(options, field) \
    ((options).field = is_named(a, #field) ? (__typeof__((options).field))a->v[0] : (options).field)

static void cycle_option(replay *r, const arguments *a) {
    SET_IF_NAMED(r->cycle, anneal_strategy);
    SET_IF_NAMED(r->cycle, cycle_momentum);
    SET_IF_NAMED(r->cycle, three_phase);
    SET_IF_NAMED(r->cycle, pct_start);
    SET_IF_NAMED(r->cycle, base_momentum);
    SET_IF_NAMED(r->cycle, max_momentum);
    SET_IF_NAMED(r->cycle, div_factor);
    SET_IF_NAMED(r->cycle, final_div_factor);
}

static void plateau_option(replay *r, const arguments *a) {
    SET_IF_NAMED(r->plateau_options, mode);
    SET_IF_NAMED(r->plateau_options, threshold_mode);
    SET_IF_NAMED(r->plateau_options, factor);
    SET_IF_NAMED(r->plateau_options, patience);
    SET_IF_NAMED(r->plateau_options, threshold);
    SET_IF_NAMED(r->plateau_options, cooldown);
    SET_IF_NAMED(r->plateau_options, min_lr);
    SET_IF_NAMED(r->plateau_options, eps);
}

static void plateau(replay *r, const arguments *a) {
    r->plateau = wk_plateau_new(&r->plateau_options);
    for (size_t i = 0; i < a->count; i++) {
        wk_plateau_step(r->plateau, r->optimizer, a->v[i]);
        r->rates[r->rate_count++] = wk_optimizer_get(r->optimizer, 0, "lr");
    }
}

static void ema(replay *r, const arguments *a) {
    r->ema = wk_ema_new(wk_optimizer_parameters(r->optimizer), a->v[0]);
}

static void train(replay *r, const arguments *a) {
    if (r->cycle_steps) {
        r->schedule = wk_one_cycle_schedule_new(r->cycle_steps, &r->cycle);
    }
    for (int step = 0; step < (int)a->v[0]; step++) {
        set_wavy_grads((wk_tensors){r->parameters, PARAMETERS}, step);
        if (r->schedule) {
            wk_schedule_apply(r->schedule, r->optimizer, step);
        }
        r->rates[r->rate_count++] = wk_optimizer_get(r->optimizer, 0, "lr");
        if (a->v[1] > 0) {
            wk_optimizer_clip_and_step(r->optimizer, a->v[1], NULL);
        } else {
            wk_optimizer_step(r->optimizer);
        }
        if (r->ema) {
            wk_ema_update(r->ema);
        }
    }
}

static void compare(const arguments *a, const wk_tensor *found, double tolerance) {
    test_assert_values("the answers", a->line, found, (test_values){a->v, a->count}, tolerance);
}

static void rates(replay *r, const arguments *a) {
    compare(a, test_vector((test_values){r->rates, r->rate_count}, WK_F64), 1e-13);
}

static void begin_expecting(replay *r, const arguments *a) {
    r->tolerance = a->v[0];
    r->state = state_of(r->optimizer);
    r->expected = wk_state_new();
    if (r->plateau) {
        wk_plateau_state(r->plateau, r->state, "plateau/");
    }
    if (r->ema) {
        wk_ema_state(r->ema, r->state, "ema/");
    }
}

static void expect(replay *r, const arguments *a) {
    compare(a, wk_state_get_tensor(r->state, a->words[0]), r->tolerance);
    wk_state_add_text(r->expected, NULL, a->words[0], "");
}

/* Wick's state has no other names than PyTorch's and those that the docs list. */
static void complete(replay *r, const arguments *a) {
    const char *const extras[] = {"type",       "skipped_steps",  "param_count",
                                  "initial_lr", "full_precision", strcmp(r->kind, "SGD") == 0 ? "step" : ""};
    for (size_t i = 0; i < wk_state_len(r->state); i++) {
        const char *name = wk_state_name(r->state, i);
        const char *slash = strrchr(name, '/');
        bool is_known = wk_state_contains(r->expected, name);
        for (size_t e = 0; e < COUNT_OF(extras); e++) {
            is_known = is_known || strcmp(slash ? slash + 1 : name, extras[e]) == 0;
        }
        ck_assert_msg(is_known, "line %d: PyTorch has no '%s'", a->line, name);
    }
}

static const struct {
    const char *name;
    void (*run)(replay *r, const arguments *a);
} commands[] = {
    {"optimizer", begin_case},
    {"set", set},
    {"schedule", add_schedule},
    {"sequential", sequential},
    {"warmup", warmup},
    {"warmup_stable_decay", warmup_stable_decay},
    {"one_cycle", one_cycle},
    {"cycle_option", cycle_option},
    {"plateau_option", plateau_option},
    {"plateau", plateau},
    {"ema", ema},
    {"train", train},
    {"rates", rates},
    {"tolerance", begin_expecting},
    {"expect", expect},
    {"complete", complete},
};

/* Returns the command's position. */
static size_t parse(char *line, arguments *a) {
    const char *name = strtok(line, " \n");
    size_t word_count = 0;
    for (const char *word; (word = strtok(NULL, " \n"));) {
        char *end;
        double number = strtod(word, &end);
        if (*end && word_count < COUNT_OF(a->words)) {
            a->words[word_count++] = word;
        } else if (a->count < MAX_NUMBERS) {
            a->v[a->count++] = number;
        }
    }
    size_t command = 0;
    while (command < COUNT_OF(commands) && strcmp(commands[command].name, name) != 0) {
        command++;
    }
    ck_assert_msg(command < COUNT_OF(commands), "line %d: there is no command '%s'", a->line, name);
    return command;
}

TEST(optimizers_schedules_and_ema_give_pytorchs_answers) {
    const char *path = getenv("OPTIM_ANSWERS");
    FILE *file = fopen(path ? path : WICK_SOURCE_DIR "/tests/optim/answers.txt", "r");
    ck_assert_ptr_nonnull(file);
    replay r = {0};
    unsigned used = 0;
    char *line = NULL;
    size_t capacity = 0;
    for (int number = 1; getline(&line, &capacity, file) > 1; number++) {
        if (*line != '#') {
            arguments a = {number, .words = {"", ""}};
            size_t command = parse(line, &a);
            commands[command].run(&r, &a);
            ck_assert_msg(!wk_error(), "line %d: %s", number, wk_error_message());
            used |= 1U << command;
        }
    }
    end_case(&r);
    free(line);
    fclose(file);
    ck_assert_uint_eq(used, (1U << COUNT_OF(commands)) - 1);
}
