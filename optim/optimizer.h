/* An optimizer's insides. An update rule is a table of hyperparameters, the names of its state and a kernel call; the
 * groups, the checks, the step and the state are written once for all rules. */
#ifndef WICK_OPTIM_OPTIMIZER_H
#define WICK_OPTIM_OPTIMIZER_H

#include <float.h>
#include <wick/custom_optimizer.h>

#include "core/backend/optimizer.h"
#include "optim/shards.h"

/* Every rule's hyperparameters start with these two, and its own follow from WKI_FIRST_OWN on. */
enum { WKI_LR, WKI_INITIAL_LR, WKI_FIRST_OWN, WKI_MAX_HYPERPARAMETERS = WKI_FIRST_OWN + WK_MAX_HYPERPARAMETERS };

typedef struct {
    double v[WKI_MAX_HYPERPARAMETERS];
} wki_hyperparameters;

typedef struct {
    double low, high;
    bool is_whole;
    const char *text; /* what follows "must" in an error, where the bounds would not say it well */
} wki_range;

/* clang-format off */
#define WKI_FINITE {-DBL_MAX, DBL_MAX, false, "be finite"}
#define WKI_NOT_NEGATIVE {0, DBL_MAX, false, "be finite and not negative"}
#define WKI_UP_TO_ONE {0, 1, false, NULL}
#define WKI_BELOW_ONE {0, 1 - DBL_EPSILON / 2, false, "lie in [0, 1)"}
#define WKI_FLAG {0, 1, true, "be 0 or 1"}
#define WKI_WHOLE(low, high) {low, high, true, NULL}
/* clang-format on */

/* Fails unless the value is in the range. */
wk_status wki_check_range(const char *name, double value, const wki_range *range);

typedef enum { WKI_FIELD_DOUBLE, WKI_FIELD_INT64, WKI_FIELD_ENUM, WKI_FIELD_BOOL, WKI_FIELD_INT_FLAG } wki_field_type;

/* Where a number lies in an options struct. */
typedef struct {
    size_t offset;
    wki_field_type type;
} wki_field;

/* clang-format off */
#define WKI_FIELD(options, name) \
    {offsetof(options, name), _Generic(((options *)0)->name, double: WKI_FIELD_DOUBLE, int64_t: WKI_FIELD_INT64, \
                                       unsigned: WKI_FIELD_ENUM, bool: WKI_FIELD_BOOL, int: WKI_FIELD_INT_FLAG)}
/* clang-format on */

typedef struct {
    const char *name; /* NULL ends a table */
    wki_field field;
    wki_range range;
    const char *state_name; /* where PyTorch's state_dict has another */
    bool is_optional;       /* in a checkpoint, because early ones lack it */
} wki_hyperparameter;

/* The start of a table's row, and a table's first two rows. */
#define WKI_OPTION(options, option) #option, WKI_FIELD(options, option)
#define WKI_RATES(options) \
    {WKI_OPTION(options, lr), .range = WKI_NOT_NEGATIVE}, { \
        "initial_lr", WKI_FIELD(options, lr), .range = WKI_NOT_NEGATIVE \
    }

typedef struct wki_group wki_group;

/* A group's part of the step under way, with a job for each parameter that has a gradient. */
typedef struct {
    wk_optimizer *optimizer;
    wki_group *group;
    const wki_backend *backend;
    wk_device device;
    const double *clip_factor; /* as in wki_step_args */
    const wki_step_job *jobs;
    const size_t *indices; /* of the jobs' parameters in the optimizer */
    size_t count;
    void *prepared; /* the rule's own, from `prepare` to `update` */
} wki_group_step;

typedef struct wki_rule {
    const char *name;
    const wki_hyperparameter *hyperparameters;
    const char *options_name;
    const void *default_options;

    const char *state_names[WKI_MAX_STATE];
    /* Which of those a parameter needs, a bit each; NULL for all. A job gets these with no gaps between them. */
    unsigned (*needed_state)(const double *values);
    int initial_state;    /* the hyperparameter that new state is filled with, or 0 for zeros */
    bool has_no_step;     /* the rule has no use for a count of steps */
    bool fills_at_step_1; /* the kernel fills the state itself then, so state that comes later restarts the count */
    bool is_for_matrices;
    bool needs_whole_tensors; /* so ranks cannot share one */

    /* Refuses values that are each in range but do not go together. It may be NULL. */
    wk_status (*check)(const double *values);

    /* An element-wise rule has only this. */
    wki_step_args (*kernel_args)(const double *values);
    /* Any other has these. All groups are prepared before any is updated, and so whatever can fail belongs in
     * `prepare`, which writes nothing. Both run in the step's scope, with recording off. */
    wk_status (*prepare)(wki_group_step *step);
    wk_status (*update)(const wki_group_step *step);

    void (*destroy)(const struct wki_rule *rule); /* for one that is not static */
} wki_rule;

typedef struct {
    uint64_t checked_moves; /* the parameter's count of moves when overlap was last ruled out */
    /* While nobody else can reach the step count and the state, they cannot change and nobody can ask for their
     * versions. If they also lie just as the parameter does, with no gaps, a step goes by the two fields below and
     * never visits the tensors, which spares it most of its cache misses. */
    bool is_private, is_flat;
    bool has_flat_job;    /* its last job took all of it as one run of elements */
    unsigned noted_state; /* the bits of the state that `state_data` has */
    int64_t *step_data;
    void *state_data[WKI_MAX_STATE];

    wk_tensor *step; /* this and the state are made when first needed, so a frozen parameter costs no memory */
    wk_tensor *state[WKI_MAX_STATE];
} wki_slot;

/* A group holds the parameters from `first` up to `end`. A wk_state points at its values, so it never moves. */
struct wki_group {
    const wki_rule *rule;
    wki_hyperparameters values;
    size_t first, end;
    wki_group_step step;
};

/* What one constructor was given. A combination has several. */
typedef struct {
    const wki_rule *rule;
    wki_hyperparameters defaults;
} wki_part;

struct wk_optimizer {
    wki_part *parts;
    size_t part_count, part_capacity;
    wki_group **groups;
    size_t group_count, group_capacity;
    wk_tensor *skipped; /* made when first needed */
    bool is_stepping;
    void *plan; /* the lists of a step, which step.c lays out */
    size_t plan_capacity;
    size_t planned_count; /* of the jobs that the last step left there */

    /* One of each for each parameter. */
    wk_tensor **parameters;
    wki_slot *slots;
    wki_shard *shards; /* NULL unless the optimizer is sharded */
    size_t count, parameter_capacity, slot_capacity, shard_capacity;
    wki_sharding sharding;
    int64_t *loads; /* for each rank, the elements of the whole tensors that it has been given */
};

/* The whole bodies of a built-in rule's public calls. */
wk_optimizer *wki_optimizer_new(const wki_rule *rule, wk_tensors parameters, const void *options, const char *call,
                                const void *caller);
/* The call serves the rules with `model`'s hyperparameters, or for NULL custom ones. Errors call them `kind`. */
typedef struct {
    const wki_rule *model;
    const char *kind, *call;
    const void *caller;
} wki_group_call;
wk_status wki_optimizer_add_group(wk_optimizer *optimizer, wk_tensors parameters, const void *options,
                                  wki_group_call call);

/* For a call that has entered (wki_enter). It takes the rule over, even on failure. */
wk_optimizer *wki_optimizer_of(wki_part part, wk_tensors parameters);

/* The pending error, or a new one from `call` if the optimizer is NULL. */
wk_status wki_optimizer_check(const wk_optimizer *optimizer, const char *call);
/* The same, and refuses a call from inside the optimizer's own step. */
wk_status wki_optimizer_check_idle(const wk_optimizer *optimizer, const char *call);
/* Refuses a parameter that is no matrix where the rule needs one. */
wk_status wki_check_rank(const wki_rule *rule, const wk_tensor *parameter, size_t index);

/* hyperparameters.c */
wki_hyperparameters wki_read_hyperparameters(const wki_rule *rule, const void *options);
wk_status wki_check_hyperparameters(const wki_rule *rule, const wki_hyperparameters *values);
/* Its position, or -1. */
int wki_find_hyperparameter(const wki_rule *rule, const char *name);

/* state.c */
unsigned wki_needed_state(const wki_group *group);
/* Makes what parameter `index` lacks of its step count and of the `needed` state, and moves what it has to its device
 * and dtype. */
wk_status wki_ready_state(wk_optimizer *optimizer, const wki_group *group, size_t index, unsigned needed);
/* The count of skipped steps, borrowed, on the parameters' device. */
wk_tensor *wki_skipped_steps(wk_optimizer *optimizer);

/* wk_optimizer_state, for a call that has entered. `wholes`, unless NULL, has a copy to list in place of each tensor of
 * state that is sharded, WKI_MAX_STATE for each parameter. */
wk_status wki_optimizer_state(wk_optimizer *optimizer, wk_state *state, const char *prefix, wk_tensor *const *wholes);

#endif
