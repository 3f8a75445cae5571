/* Families of channels, and the notices between their ranks. A family can outlive every communicator, so its memory is
 * the system's and not counted as live. */
#include "dist/mpi/family.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/runtime/c_locale.h"

static const double sending_seconds = 0.5; /* for one notice to all ranks; it usually takes no wait at all */

static wki_family *families;

wki_family *wki_families(void) {
    return families;
}

static void free_family(wki_family *family) {
    free(family->process_ids);
    free(family->farewells);
    free(family);
}

/* Returns MPI_ERR_PENDING if the request is still open at the deadline. */
static int wait_until(MPI_Request *request, double deadline) {
    for (double start = wki_seconds();; wki_mpi_rest(wki_seconds() - start)) {
        int is_done = 0, code = MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
        if (code != MPI_SUCCESS || is_done) {
            return code;
        }
        if (wki_seconds() > deadline) {
            return MPI_ERR_PENDING;
        }
    }
}

wki_family *wki_family_new(MPI_Comm parent, double timeout) {
    int size = 0;
    MPI_Comm_size(parent, &size);
    wki_family *family = calloc(1, sizeof *family);
    if (!family || !(family->process_ids = calloc((size_t)size, sizeof(int)))) {
        free(family);
        wki_fail(WK_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    MPI_Request request;
    int code = MPI_Comm_idup(parent, &family->mpi, &request);
    code = code == MPI_SUCCESS ? wait_until(&request, wki_seconds() + timeout) : code;
    family->next = families;
    families = family;
    if (code != MPI_SUCCESS) {
        /* MPI cannot give up a duplication, and may yet write its result, so the family stays, with no ranks. */
        family->is_kept = true;
        family->failure = code == MPI_ERR_PENDING ? WK_ERROR_TIMEOUT : WK_ERROR_RANK;
        if (code == MPI_ERR_PENDING) {
            wki_fail(WK_ERROR_TIMEOUT, "not all of the %d ranks came to make the communicator in %g s", size, timeout);
        }
        wki_fail(WK_ERROR_RANK, "MPI could not duplicate the communicator (error %d)", code);
        return NULL;
    }
    MPI_Comm_set_errhandler(family->mpi, MPI_ERRORS_RETURN);
    MPI_Comm_rank(family->mpi, &family->rank);
    family->size = size;
    family->next_context = WKI_NOTICE_TAG + 1;
    return family;
}

/* To the other `members`, or for NULL to the whole family. */
static void announce(const wki_family *family, wki_notice notice, const int *members, int count) {
    wki_notice *copy = malloc(sizeof *copy);
    if (!copy) {
        return; /* their timeouts are left */
    }
    *copy = notice;
    copy->rank = family->rank;
    bool is_in_use = false;
    double deadline = wki_seconds() + sending_seconds;
    for (int i = 0; i < count; i++) {
        int peer = members ? members[i] : i;
        MPI_Request request = MPI_REQUEST_NULL;
        if (peer != family->rank && !wki_family_has_died(family, peer) &&
            MPI_Isend(copy, sizeof *copy, MPI_BYTE, peer, WKI_NOTICE_TAG, family->mpi, &request) == MPI_SUCCESS &&
            wait_until(&request, deadline) == MPI_ERR_PENDING) {
            MPI_Request_free(&request);
            is_in_use = true;
        }
    }
    if (!is_in_use) {
        free(copy);
    }
} // NOLINT(clang-analyzer-unix.Malloc): MPI holds it

static void mark_broken(wki_family *family, wk_status status) {
    family->failure = status;
    for (wki_channel *channel = family->channels; channel; channel = channel->next) {
        wki_abandon_jobs(channel);
    }
}

void wki_family_break(wki_family *family, wk_status status, const char *format, ...) {
    if (family->failure) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    locale_t hosts = wki_use_c_locale();
    vsnprintf(family->reason, sizeof family->reason, format, arguments);
    uselocale(hosts);
    va_end(arguments);
    wki_notice notice = {.kind = WKI_NOTICE_FAILURE, .status = status};
    snprintf(notice.text, sizeof notice.text, "%.*s", (int)sizeof notice.text - 1, family->reason);
    announce(family, notice, NULL, family->size);
    mark_broken(family, status);
}

bool wki_family_check(wki_family *family, int mpi_code) {
    if (mpi_code != MPI_SUCCESS) {
        char text[MPI_MAX_ERROR_STRING] = "";
        int length = 0;
        MPI_Error_string(mpi_code, text, &length);
        wki_family_break(family, WK_ERROR_RANK, "MPI failed on rank %d: %s", family->rank, text);
    }
    return !family->failure;
}

/* The channel may be one that this rank has yet to make. */
static void keep_farewell(wki_family *family, const wki_notice *farewell) {
    bool is_wanted = farewell->context >= family->next_context;
    for (const wki_channel *channel = family->channels; channel; channel = channel->next) {
        is_wanted = is_wanted || channel->context == farewell->context;
    }
    wki_notice *grown = is_wanted ? realloc(family->farewells, (family->farewell_count + 1) * sizeof *grown) : NULL;
    if (grown) {
        family->farewells = grown;
        family->farewells[family->farewell_count++] = *farewell;
    }
}

static void listen_to(wki_family *family) {
    MPI_Status status;
    for (int has_come = 0;
         MPI_Iprobe(MPI_ANY_SOURCE, WKI_NOTICE_TAG, family->mpi, &has_come, &status) == MPI_SUCCESS && has_come;) {
        wki_notice notice;
        if (MPI_Recv(&notice, sizeof notice, MPI_BYTE, status.MPI_SOURCE, WKI_NOTICE_TAG, family->mpi,
                     MPI_STATUS_IGNORE) != MPI_SUCCESS) {
            return;
        }
        if (notice.kind == WKI_NOTICE_GOODBYE) {
            family->goodbyes++;
        } else if (notice.kind == WKI_NOTICE_FAREWELL) {
            keep_farewell(family, &notice);
        } else if (!family->failure) {
            snprintf(family->reason, sizeof family->reason, "%.*s", (int)sizeof notice.text, notice.text);
            mark_broken(family, (wk_status)notice.status);
        }
    }
}

/* MPI would hand a late message to the next communicator that gets a freed one's number. So a family goes only after
 * every rank's last notice, and a broken one, which may have other messages on their way, never. */
void wki_families_listen(void) {
    for (wki_family **link = &families; *link;) {
        wki_family *family = *link;
        if (family->goodbyes < family->size - 1) {
            listen_to(family);
        }
        if (!family->channels && family->goodbyes == family->size - 1 && !family->failure && !family->is_kept) {
            *link = family->next;
            MPI_Comm_free(&family->mpi);
            free_family(family);
        } else {
            link = &family->next;
        }
    }
}

/* A rank that left after its share of this job is no cause for alarm: its messages are on their way. */
void wki_family_check_farewells(const wki_channel *channel) {
    wki_family *family = channel->family;
    for (size_t i = 0; i < family->farewell_count && channel->head; i++) {
        const wki_notice *farewell = &family->farewells[i];
        if (farewell->context != channel->context || farewell->jobs_finished > channel->jobs_finished) {
            continue;
        }
        if (farewell->text[0]) {
            wki_family_break(family, WK_ERROR_RANK, "rank %d failed and left: %s", farewell->rank, farewell->text);
        } else {
            wki_family_break(family, WK_ERROR_RANK,
                             "rank %d has freed the communicator or exited, with a collective still to come",
                             farewell->rank);
        }
    }
}

bool wki_family_has_died(const wki_family *family, int rank) {
    return family->process_ids[rank] > 0 && kill(family->process_ids[rank], 0) != 0 && errno == ESRCH;
}

void wki_family_leave(wki_channel *channel) {
    wki_family *family = channel->family;
    wki_channel **link = &family->channels;
    while (*link && *link != channel) {
        link = &(*link)->next;
    }
    if (!*link) {
        return; /* the end of MPI has seen to it */
    }
    *link = channel->next;
    size_t kept = 0;
    for (size_t i = 0; i < family->farewell_count; i++) {
        if (family->farewells[i].context != channel->context) {
            family->farewells[kept++] = family->farewells[i];
        }
    }
    family->farewell_count = kept;
    if (wki_mpi_obstacle()) {
        return;
    }
    wki_abandon_jobs(channel);
    wki_notice farewell = {
        .kind = WKI_NOTICE_FAREWELL, .context = channel->context, .jobs_finished = channel->jobs_finished};
    snprintf(farewell.text, sizeof farewell.text, "%s", wk_error_message());
    if (!family->failure) {
        announce(family, farewell, channel->members, channel->size);
    }
    if (!family->channels && !family->failure) {
        announce(family, (wki_notice){.kind = WKI_NOTICE_GOODBYE}, NULL, family->size);
    }
}
