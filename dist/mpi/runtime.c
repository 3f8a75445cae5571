/* MPI's start and end, and which threads may call it. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "core/runtime/settings.h"
#include "dist/mpi/family.h"

static const double spinning_seconds = 0.01;              /* longer than ranks that keep in step wait for each other */
static const double nap_share = 0.01, longest_nap = 1e-3; /* so that naps add little to any wait */
static const double parting_seconds = 5;                  /* for the others to print their errors, after a failure */

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; /* MPI_Finalize calls back */
static pid_t starter;                                                 /* the process, if Wick started MPI */
static bool is_in_use, has_ended, takes_any_thread;

void wki_mpi_lock(void) {
    pthread_mutex_lock(&lock);
}

void wki_mpi_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void wki_mpi_rest(double idle_seconds) {
    if (idle_seconds > spinning_seconds) {
        nanosleep(&(struct timespec){0, (long)(1e9 * fmin(nap_share * idle_seconds, longest_nap))}, NULL);
    }
}

bool wki_mpi_is_running(void) {
    int has_started = 0, has_finished = 0;
    MPI_Initialized(&has_started);
    MPI_Finalized(&has_finished);
    return has_started && !has_finished;
}

const char *wki_mpi_obstacle(void) {
    if (has_ended || !is_in_use) {
        return "MPI has ended, and cannot start again";
    }
    int is_main = 1;
    if (!takes_any_thread) {
        MPI_Is_thread_main(&is_main);
    }
    return is_main ? NULL : "only the thread that started MPI may use it, unless it asked for MPI_THREAD_SERIALIZED";
}

static void leave_all(void) {
    for (wki_family *family = wki_families(); family; family = family->next) {
        family->is_kept = true; /* communicators that were not freed still point to it */
        while (family->channels) {
            wki_family_leave(family->channels);
        }
    }
}

/* MPI_Finalize deletes MPI_COMM_SELF's attributes before anything else, whoever calls it. */
static int at_finalize(MPI_Comm comm, int key, void *value, void *user) {
    (void)comm;
    (void)key;
    (void)value;
    (void)user;
    wki_mpi_lock();
    leave_all();
    wki_families_listen();
    has_ended = true;
    wki_mpi_unlock();
    return MPI_SUCCESS;
}

static bool has_any_family_failed(void) {
    for (const wki_family *family = wki_families(); family; family = family->next) {
        for (int rank = 0; rank < family->size; rank++) {
            if (wki_family_has_died(family, rank)) {
                return true;
            }
        }
        if (family->failure) {
            return true;
        }
    }
    return false;
}

/* One rank may rightly work on long after the others, so there is a deadline only once something has gone wrong. */
static bool do_all_ranks_end(bool has_failed) {
    MPI_Request request;
    double start = wki_seconds(), healthy_until = start;
    int is_done = 0, code = MPI_Ibarrier(MPI_COMM_WORLD, &request);
    while (code == MPI_SUCCESS && !is_done && wki_seconds() - healthy_until < parting_seconds) {
        code = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        wki_families_listen();
        healthy_until = has_failed || has_any_family_failed() ? healthy_until : wki_seconds();
        wki_mpi_rest(wki_seconds() - start);
    }
    return code == MPI_SUCCESS && is_done;
}

/* MPI_Finalize waits for every rank, for ever. A process that exits without it has the launcher end the job. */
static void end(bool has_failed) {
    wki_mpi_lock();
    if (starter == getpid() && !wki_mpi_obstacle()) {
        leave_all();
        if (do_all_ranks_end(has_failed)) {
            MPI_Finalize();
        }
        has_ended = true;
    }
    wki_mpi_unlock();
}

static void end_at_shutdown(void) {
    end(wk_error() != WK_OK);
}

static void end_at_exit(int status, void *unused) {
    (void)unused;
    if (starter == getpid()) { /* a forked child may have the lock from a thread that it lacks */
        end(status != 0);
    }
}

static void start(void) {
    int has_started = 0, level = 0;
    MPI_Initialized(&has_started);
    if (!has_started && MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level) == MPI_SUCCESS) {
        starter = getpid();
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        wki_at_shutdown(end_at_shutdown);
        on_exit(end_at_exit, NULL);
    }
}

static bool is_ready(void) {
    if (!is_in_use && wki_mpi_is_running()) {
        int level = 0, key = 0;
        MPI_Query_thread(&level);
        takes_any_thread = level >= MPI_THREAD_SERIALIZED;
        is_in_use = true;
        is_in_use = !wki_mpi_obstacle();
        if (!is_in_use) {
            wki_fail(WK_ERROR_UNSUPPORTED, "the first communicator must be made on the thread that started MPI");
            return false;
        }
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
        MPI_Comm_free_keyval(&key);
    }
    const char *obstacle = wki_mpi_obstacle();
    if (obstacle) {
        wki_fail(WK_ERROR_UNSUPPORTED, "%s", obstacle);
    }
    return !obstacle;
}

static wki_channel *first_channel(MPI_Comm parent, double timeout) {
    wki_family *family = wki_family_new(parent, timeout);
    wki_channel *channel = family ? wki_channel_new(family, NULL, family->size, family->next_context) : NULL;
    if (family && !channel) {
        wki_family_break(family, WK_ERROR_RANK, "rank %d failed: %s", family->rank, wk_error_message());
    }
    return channel;
}

wki_channel *wki_channel_of_world(double timeout) {
    wki_mpi_lock();
    bool is_first = !is_in_use;
    start();
    wki_channel *channel = is_ready() ? first_channel(MPI_COMM_WORLD, timeout) : NULL;
    if (channel && is_first && starter) {
        channel->family->is_kept = true;
    }
    wki_mpi_unlock();
    return channel;
}

wki_channel *wki_channel_of_host(int handle, double timeout) {
    wki_channel *channel = NULL;
    wki_mpi_lock();
    if (!wki_mpi_is_running()) {
        wki_fail(WK_ERROR_ARGUMENT, "MPI is not running. Call this between MPI_Init and MPI_Finalize.");
    } else if (is_ready()) {
        MPI_Comm parent = MPI_Comm_f2c((MPI_Fint)handle);
        int joins_two_groups = 0;
        if (!parent || parent == MPI_COMM_NULL) {
            wki_fail(WK_ERROR_ARGUMENT, "the MPI communicator is null or not valid");
        } else if (MPI_Comm_test_inter(parent, &joins_two_groups) != MPI_SUCCESS || joins_two_groups) {
            wki_fail(WK_ERROR_ARGUMENT, "an intercommunicator is not one group of ranks. Merge it first.");
        } else {
            channel = first_channel(parent, timeout);
        }
    }
    wki_mpi_unlock();
    return channel;
}
