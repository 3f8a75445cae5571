/* An optimizer's insides. An update rule is a table of hyperparameters, the names of its state and a kernel call; the
 * groups, the checks, the step and the state are written once for all rules. */
#ifndef WICK_OPTIM_OPTIMIZER_H
#define WICK_OPTIM_OPTIMIZER_H

#include <wick/optimizer.h>

#include "core/backend/backend.h"
#include "core/backend/optimizer.h"

enum { WKI_MAX_HYPERPARAMETERS = 8, WKI_MAX_STATE_TENSORS = 2 };

/* Every rule's hyperparameters start with these two, and its own follow from WKI_FIRST_OWN on. */
enum { WKI_LR, WKI_INITIAL_LR, WKI_FIRST_OWN };

typedef struct {
    double v[WKI_MAX_HYPERPARAMETERS];
} wki_hyperparameters;

typedef enum { WKI_NOT_NEGATIVE, WKI_UP_TO_ONE, WKI_BELOW_ONE } wki_range;

typedef struct {
    const char *name; /* NULL ends a table */
    wki_range range;
    const char *state_name; /* where PyTorch's state_dict has another */
} wki_hyperparameter;

typedef struct {
    const char *name;
    const wki_hyperparameter *hyperparameters;
    const char *state_names[WKI_MAX_STATE_TENSORS];
    /* How many of those tensors a parameter needs. */
    int (*state_count)(const wki_hyperparameters *values);
    /* Refuses values that are each in range but do not go together. It may be NULL. */
    wk_status (*check)(const wki_hyperparameters *values);
    wk_status (*update)(const wki_backend *backend, const wki_hyperparameters *values, const wki_step_job *jobs,
                        size_t count);
} wki_rule;

/* Where a parameter's elements lay when overlap was last ruled out. wk_set_data and the like can move them. */
typedef struct {
    const void *data;
    uint64_t geometry; /* a hash of the dtype, sizes and strides */
} wki_placement;

typedef struct {
    wki_placement checked;
    wk_tensor *step; /* this and the state are made when first needed, so a frozen parameter costs no memory */
    wk_tensor *state[WKI_MAX_STATE_TENSORS];
    /* While nobody else can reach those tensors, they cannot change and nobody can ask for their versions. A step then
     * goes by the two fields below and never visits them, which spares it most of its cache misses. */
    bool is_private;
    int64_t *step_data;
    wki_array state_arrays[WKI_MAX_STATE_TENSORS];
} wki_slot;

/* A group holds the parameters from `first` up to `end`. A wk_state points at its values, so it never moves. */
typedef struct {
    wki_hyperparameters values;
    size_t first, end;
    size_t job_count; /* in the step under way */
} wki_group;

struct wk_optimizer {
    const wki_rule *rule;
    wki_hyperparameters defaults;
    wki_group **groups;
    size_t group_count, group_capacity;
    /* One of each for each parameter. A group's jobs start at its `first`. */
    wk_tensor **parameters;
    const wk_tensor **grads; /* in the step under way */
    wki_slot *slots;
    wki_step_job *jobs;
    size_t count, parameter_capacity, grad_capacity, slot_capacity, job_capacity;
};

/* For the rules' public calls, which have entered (wki_enter). NULL values are those that the optimizer was made with.
 */
wk_optimizer *wki_optimizer_new(const wki_rule *rule, wk_tensors parameters, const wki_hyperparameters *values);
wk_status wki_optimizer_add_group(wk_optimizer *optimizer, wk_tensors parameters, const wki_hyperparameters *values);

/* The pending error, or a new one from `call` if the optimizer is NULL. */
wk_status wki_optimizer_check(const wk_optimizer *optimizer, const char *call);
wk_status wki_check_hyperparameters(const wki_rule *rule, const wki_hyperparameters *values);

/* Makes what parameter `index` lacks of its step count and its first `state_count` state tensors. */
wk_status wki_optimizer_make_state(wk_optimizer *optimizer, size_t index, int state_count);

wki_placement wki_placement_of(const wki_array *array);

#endif
