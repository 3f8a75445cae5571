/* Small exchanges between the ranks, and sharing a loader among them. */
#include "train/loop/ranks.h"

#include <inttypes.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "dist/transfer.h"
#include "train/data/dataset.h"

/* `bytes` from each rank, in memory that the scope owns; NULL on failure. */
static void *exchange(wk_comm *comm, const char *what, const void *mine, size_t bytes) {
    void *all = wk_error() ? NULL : wki_scope_alloc((size_t)wk_comm_size(comm), bytes);
    return all && !wki_comm_exchange(comm, what, all, mine, bytes) ? all : NULL;
}

double wki_ranks_sum(wk_comm *comm, const char *what, double value) {
    if (!comm) {
        return value;
    }
    wk_scope scope = wk_scope_begin();
    const double *all = exchange(comm, what, &value, sizeof value);
    double sum = 0;
    for (int rank = 0; all && rank < wk_comm_size(comm); rank++) {
        sum += all[rank];
    }
    wk_scope_end(scope, NULL);
    return sum;
}

int64_t wki_ranks_max(wk_comm *comm, const char *what, int64_t value) {
    if (!comm) {
        return value;
    }
    wk_scope scope = wk_scope_begin();
    const int64_t *all = exchange(comm, what, &value, sizeof value);
    for (int rank = 0; all && rank < wk_comm_size(comm); rank++) {
        value = all[rank] > value ? all[rank] : value;
    }
    wk_scope_end(scope, NULL);
    return value;
}

const char **wki_ranks_gather(wk_comm *comm, const char *what, const char *text) {
    size_t length = text ? strlen(text) : 0;
    size_t room = (size_t)wki_ranks_max(comm, what, (int64_t)length) + 1;
    char *padded = wk_error() ? NULL : wki_scope_alloc(room, 1);
    const char *all = padded ? exchange(comm, what, memcpy(padded, text ? text : "", length), room) : NULL;
    const char **texts = all ? wki_scope_alloc((size_t)wk_comm_size(comm), sizeof *texts) : NULL;
    for (int rank = 0; texts && rank < wk_comm_size(comm); rank++) {
        texts[rank] = all + (size_t)rank * room;
    }
    return texts;
}

wk_status wki_ranks_require_alike(wk_comm *comm, const char *what, const char *text, const char *advice) {
    wk_scope scope = wk_scope_begin();
    const char **texts = comm ? wki_ranks_gather(comm, what, text) : NULL;
    for (int rank = 1; texts && rank < wk_comm_size(comm); rank++) {
        size_t line = 0;
        size_t at = 0;
        for (; texts[0][at] && texts[0][at] == texts[rank][at]; at++) {
            line = texts[0][at] == '\n' ? at + 1 : line;
        }
        if (texts[0][at] != texts[rank][at]) {
            const char *first = texts[0] + line;
            const char *other = texts[rank] + line;
            wki_fail(WK_ERROR_MISMATCH, "the ranks differ in %s: rank 0 has %.*s, but rank %d has %.*s. %s", what,
                     (int)strcspn(first, "\n"), first, rank, (int)strcspn(other, "\n"), other, advice);
        }
    }
    wk_scope_end(scope, NULL);
    return wk_error();
}

void wki_ranks_describe(wki_string *text, const wk_state *state) {
    wk_scope scope = wk_scope_begin();
    for (size_t i = 0; !wk_error() && i < wk_state_len(state); i++) {
        const char *name = wk_state_name(state, i);
        const char *last = strrchr(name, '/');
        wk_state_kind kind = wk_state_kind_of(state, i);
        int64_t whole = 0;
        double real = 0;
        if (kind == WK_STATE_TEXT) {
            wki_string_add(text, "%s %s\n", name, wk_state_get_text(state, name));
        } else if (kind == WK_STATE_INT && !wk_state_get_int(state, name, &whole)) {
            wki_string_add(text, "%s %" PRId64 "\n", name, whole);
        } else if ((kind == WK_STATE_DOUBLE || (last && strcmp(last, "/step") == 0)) &&
                   !wk_state_get_double(state, name, &real)) {
            wki_string_add(text, "%s %.15g\n", name, real);
        }
    }
    wk_scope_end(scope, NULL);
}

/* All that decides the batches of any epoch, and so not the loader's place. */
static void describe(wki_string *text, wk_loader *loader) {
    int64_t epoch = wk_loader_epoch(loader);
    int64_t position = wk_loader_position(loader);
    wk_state *state = wk_state_new();
    wk_loader_seek(loader, 0, 0);
    wk_loader_state(loader, state, NULL);
    wki_ranks_describe(text, state);
    wk_loader_seek(loader, epoch, position);
    wk_state_free(state);
}

uint64_t wki_ranks_share_loader(wk_comm *comm, wk_loader *loader, bool own_data) {
    if (!comm) {
        return 0;
    }
    wk_scope scope = wk_scope_begin();
    wki_loader_view view = wki_loader_view_of(loader);
    wki_string text = {0};
    uint64_t hash = 0;
    describe(&text, loader);
    if (own_data) {
        const char **texts = wki_ranks_gather(comm, "their own data", text.text);
        for (int rank = 0; texts && rank < wk_comm_size(comm); rank++) {
            hash = wki_data_hash(hash, texts[rank], strlen(texts[rank]));
        }
        view.batches = wki_ranks_max(comm, "the length of an epoch", view.batches);
    } else {
        wki_ranks_require_alike(comm, "their loaders", text.text,
                                "Give all the same data and options or, if each has data of its own, set own_data.");
        view.rank = wk_comm_rank(comm);
        view.world_size = wk_comm_size(comm);
    }
    wki_loader_set_view(loader, view);
    wki_free(text.text);
    wk_scope_end(scope, NULL);
    return hash;
}
