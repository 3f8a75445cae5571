/* Weighted means, and the numbers that wait to join them. */
#include "train/loop/tally.h"

#include <math.h>
#include <string.h>
#include <wick/wick.h>

#include "core/runtime/allocator.h"
#include "core/runtime/scope.h"
#include "core/state/list.h"
#include "core/tensor/access.h"
#include "train/loop/ranks.h"
#include "train/loop/words.h"

enum { BUFFER_NUMBERS = 1 << 16 };          /* half a MiB: a thousand steps with dozens of numbers each */
static const double RATE_TOLERANCE = 1e-12; /* two machines' C libraries may round a cosine differently */

void wki_means_free(wki_means *means) {
    wki_free(means->values);
    wki_free(means->sums);
    *means = (wki_means){0};
}

wk_metrics wki_means_list(const wki_means *means) {
    return (wk_metrics){means->values, means->count};
}

size_t wki_means_place(wki_means *means, const char *name) {
    size_t place = wki_metric_place(wki_means_list(means), name);
    if (place == means->count && !wki_reserve(&means->values, &means->value_capacity, place + 1, sizeof(wk_metric)) &&
        !wki_reserve(&means->sums, &means->sum_capacity, place + 1, sizeof(wki_sum))) {
        means->values[place] = (wk_metric){name, NAN};
        means->sums[place] = (wki_sum){0, 0, NAN};
        means->count++;
    }
    return place;
}

void wki_means_add(wki_means *means, const char *name, wki_sum part) {
    size_t place = wki_means_place(means, name);
    if (place == means->count || (part.sum == 0 && part.weight == 0)) {
        return;
    }
    wki_sum *all = &means->sums[place];
    bool is_first = all->sum == 0 && all->weight == 0;
    *all = (wki_sum){all->sum + part.sum, all->weight + part.weight, is_first ? part.only : NAN};
    means->values[place].value = !isnan(all->only) ? all->only : all->weight != 0 ? all->sum / all->weight : NAN;
}

static void take_means(const char *text, void *user) {
    wki_means *means = user;
    double row[3];
    means->count = 0;
    for (const char *name = NULL; (name = wki_read_row(&text, row, sizeof row / sizeof *row));) {
        wki_means_add(means, name, (wki_sum){row[0], row[1], row[2]});
    }
}

void wki_means_state(wki_means *means, wk_state *state, const char *prefix, const char *name) {
    wki_string text = {0};
    for (size_t i = 0; i < means->count; i++) {
        const double row[] = {means->sums[i].sum, means->sums[i].weight, means->sums[i].only};
        wki_string_add_row(&text, row, sizeof row / sizeof *row, means->values[i].name);
    }
    wki_state_add_live_text(state, prefix, name, text.text ? text.text : "", take_means, means);
    wki_free(text.text);
}

void wki_tally_free(wki_tally *tally) {
    wki_free(tally->numbers);
    wki_unref(tally->buffer);
    *tally = (wki_tally){0};
}

static void read_buffer(wki_tally *tally) {
    if (tally->buffered == 0) {
        return;
    }
    wk_scope scope = wk_scope_begin();
    double *values = wki_scope_alloc((size_t)tally->buffered, sizeof *values);
    if (!wk_to_array(wk_slice(tally->buffer, 0, 0, tally->buffered, 1), values, (size_t)tally->buffered, WK_F64)) {
        for (wki_number *number = tally->numbers; number < tally->numbers + tally->count; number++) {
            if (number->is_on_device) {
                number->value = *values++;
                number->is_on_device = false;
            }
        }
        tally->buffered = 0;
    }
    wk_scope_end(scope, NULL);
}

static void add_to_buffer(wki_tally *tally, wk_tensor *value) {
    if (tally->buffered == BUFFER_NUMBERS) {
        read_buffer(tally);
    }
    wk_scope scope = wk_scope_begin();
    if (!tally->buffer) {
        tally->buffer = wki_ref(wk_empty(WK_INTS(BUFFER_NUMBERS), WK_F64, wk_device_of(value)));
    }
    wk_copy_(wk_select(tally->buffer, 0, tally->buffered), wk_reshape(wk_detach(value), WK_NO_DIMS));
    wk_scope_end(scope, NULL);
}

wk_status wki_tally_add_number(wki_tally *tally, wki_number_role role, const char *name, double value) {
    if (!wk_error() && !wki_reserve(&tally->numbers, &tally->capacity, tally->count + 1, sizeof *tally->numbers)) {
        tally->numbers[tally->count++] = (wki_number){role, false, name, value};
    }
    return wk_error();
}

wk_status wki_tally_add(wki_tally *tally, wki_number_role role, const char *name, wk_tensor *value) {
    if (wk_error() || wk_device_of(value).type == WK_DEVICE_CPU) {
        return wki_tally_add_number(tally, role, name, wk_item(value));
    }
    add_to_buffer(tally, value);
    if (!wki_tally_add_number(tally, role, name, NAN)) {
        tally->numbers[tally->count - 1].is_on_device = true;
        tally->buffered++;
    }
    return wk_error();
}

/* Adds a rank's numbers up to its next norm, or to their end. Returns the step's rate, or 0. */
static double add_step_of_rank(wki_tally *tally, const char **text, bool keeps_update) {
    double row[2] = {WKI_WEIGHT, 0};
    double rate = 0;
    for (const char *name = NULL; row[0] != WKI_NORM && (name = wki_read_row(text, row, 2));) {
        if (keeps_update || (row[0] != WKI_RATE && row[0] != WKI_NORM)) {
            wki_tally_add_number(tally, (wki_number_role)row[0], name, row[1]);
        }
        rate = row[0] == WKI_RATE ? row[1] : rate;
    }
    return rate;
}

/* The numbers travel with their names, since ranks may log different metrics. */
void wki_tally_share(wki_tally *tally, wk_comm *comm) {
    if (!comm) {
        return;
    }
    read_buffer(tally);
    wki_string text = {0};
    for (size_t i = 0; i < tally->count; i++) {
        const wki_number *number = &tally->numbers[i];
        wki_string_add_row(&text, (const double[]){number->role, number->value}, 2, number->name ? number->name : "-");
    }
    wk_scope scope = wk_scope_begin();
    const char **texts = wki_ranks_gather(comm, "their metrics", text.text);
    wki_free(text.text);
    tally->count = 0;
    while (texts && *texts[0] && !wk_error()) {
        double first_rate = add_step_of_rank(tally, &texts[0], false);
        for (int rank = 1; rank < wk_comm_size(comm); rank++) {
            double rate = add_step_of_rank(tally, &texts[rank], rank == wk_comm_size(comm) - 1);
            if (fabs(rate - first_rate) > RATE_TOLERANCE * first_rate) {
                wk_error_set(
                    WK_ERROR_MISMATCH,
                    "fit(): rank 0 took a step with lr %g, but rank %d with %g, so their weights differ. Give all "
                    "the same schedule, and set the rate on all alike.",
                    first_rate, rank, rate);
            }
        }
    }
    wk_scope_end(scope, NULL);
}

bool wki_tally_take(wki_tally *tally, wki_means *means, wki_step_update *update) {
    read_buffer(tally);
    while (tally->taken < tally->count && !wk_error()) {
        wki_number number = tally->numbers[tally->taken++];
        switch (number.role) {
        case WKI_WEIGHT:
            tally->weight = number.value;
            break;
        case WKI_MEAN: /* of nothing, it is usually NaN */
            wki_means_add(
                means, number.name,
                (wki_sum){tally->weight != 0 ? number.value * tally->weight : 0, tally->weight, number.value});
            break;
        case WKI_DENOMINATOR:
            tally->denominator = number.value;
            break;
        case WKI_NUMERATOR:
            wki_means_add(means, number.name, (wki_sum){number.value, tally->denominator, NAN});
            break;
        case WKI_RATE:
            update->lr = number.value;
            break;
        case WKI_NORM:
            update->grad_norm = number.value;
            return true;
        }
    }
    tally->count = tally->taken = 0;
    tally->buffered = 0;
    return false;
}
