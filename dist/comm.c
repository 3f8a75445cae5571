/* Making, splitting, aborting and freeing communicators. */
#include <pthread.h>
#include <stdlib.h>

#include "core/backend/plugin.h"
#include "core/runtime/allocator.h"
#include "core/runtime/c_locale.h"
#include "dist/communicator.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_comm_options, share_threads);
_Static_assert(sizeof(wk_nccl_id) == WKI_NCCL_ID_BYTES, "an id is NCCL's");

static const wk_comm_options defaults = WK_COMM_DEFAULTS;
static const double default_timeout = 600;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wk_comm *living;

wk_status wk_comm_options_init(wk_comm_options *options, size_t size) {
    return wki_options_init(options, size, &defaults, "wk_comm_options");
}

/* A rank whose options are bad goes on with the defaults, as far as the check that tells the others. */
static wk_comm_options read_options(const wk_comm_options *given) {
    wk_comm_options options = defaults;
    wki_options_read(&options, given, "wk_comm_options");
    const char *text = getenv("WICK_COMM_TIMEOUT");
    if (options.timeout == 0 && text && text[0]) {
        char *end = NULL;
        options.timeout = wki_strtod(text, &end);
        if (*end || !(options.timeout > 0)) {
            wki_fail(WK_ERROR_ARGUMENT, "WICK_COMM_TIMEOUT must be a positive number of seconds, not '%s'", text);
        }
    } else if (!(options.timeout >= 0)) {
        wki_fail(WK_ERROR_ARGUMENT, "the timeout must be a positive number of seconds, not %g", options.timeout);
    }
    options.timeout = options.timeout > 0 ? options.timeout : default_timeout;
    return options;
}

/* Takes over the channel, even on failure. A communicator of one rank has no use for it. */
static wk_comm *new_comm(wki_channel *channel, double timeout, bool checks_agreement) {
    static uint64_t serials;
    wk_comm *comm = wki_alloc(sizeof *comm);
    if (channel && (!comm || wki_channel_size(channel) == 1)) {
        wki_channel_close(channel);
        channel = NULL;
    }
    if (comm) {
        pthread_mutex_lock(&lock);
        serials++;
        *comm = (wk_comm){.next = living,
                          .serial = serials,
                          .family = serials,
                          .rank = channel ? wki_channel_rank(channel) : 0,
                          .size = channel ? wki_channel_size(channel) : 1,
                          .placement = {.local_size = 1},
                          .timeout = timeout,
                          .checks_agreement = checks_agreement,
                          .channel = channel,
                          .gpu = -1};
        living = comm;
        pthread_mutex_unlock(&lock);
    }
    return comm;
}

wk_comm *wki_comm_find(uint64_t serial) {
    pthread_mutex_lock(&lock);
    wk_comm *comm = living;
    while (comm && comm->serial != serial) {
        comm = comm->next;
    }
    pthread_mutex_unlock(&lock);
    return comm;
}

/* The last step of a public constructor. */
static wk_comm *place(wk_comm *comm, const wk_comm_options *options, bool entered) {
    if (comm && comm->size > 1) {
        wki_comm_place(comm, options->share_threads);
    }
    if (wk_error()) {
        wk_comm_free(comm);
        comm = NULL;
    }
    wki_leave(entered);
    return comm;
}

static wk_comm *join_world(const wk_comm_options *options) {
    wki_launch launch = wki_find_launch();
    bool is_running = wki_mpi_is_running();
    if (!is_running && (launch.ranks == 1 || (!launch.ranks && !launch.reaches_mpi))) {
        return new_comm(NULL, options->timeout, options->check_agreement);
    }
    if (!is_running && !launch.reaches_mpi) {
        wki_fail(WK_ERROR_UNSUPPORTED,
                 "srun started %d tasks with no PMI, so they cannot find each other. Pass it --mpi=pmix or --mpi=pmi2.",
                 launch.ranks);
        return NULL;
    }
    wki_channel *channel = wki_channel_of_world(options->timeout);
    if (channel && !is_running && launch.ranks > 1 && wki_channel_size(channel) == 1) {
        wki_fail(WK_ERROR_UNSUPPORTED,
                 "the launcher started %d ranks, but MPI finds only this one. Use the launcher of the MPI that Wick "
                 "was built with.",
                 launch.ranks);
    }
    return channel ? new_comm(channel, options->timeout, options->check_agreement) : NULL;
}

wk_comm *wk_comm_new(const wk_comm_options *options) {
    bool entered = wki_enter("comm_new", WKI_CALLER);
    wk_comm_options o = read_options(options);
    return place(join_world(&o), &o, entered);
}

wk_comm *wk_comm_from_mpi_fortran(int handle, const wk_comm_options *options) {
    bool entered = wki_enter("comm_from_mpi", WKI_CALLER);
    wk_comm_options o = read_options(options);
    wki_channel *channel = wki_channel_of_host(handle, o.timeout);
    return place(channel ? new_comm(channel, o.timeout, o.check_agreement) : NULL, &o, entered);
}

/* NCCL alone */

wk_status wk_nccl_get_unique_id(wk_nccl_id *id) {
    bool entered = wki_enter("nccl_get_unique_id", WKI_CALLER);
    const wki_plugin *plugin = id && !wk_error() ? wki_plugin_for(0) : NULL;
    if (plugin) {
        plugin->nccl->new_id(id->bytes);
    } else if (!id) {
        wki_fail(WK_ERROR_ARGUMENT, "the place for the id is NULL");
    }
    wki_leave(entered);
    return wk_error();
}

static wk_comm *join_nccl(wk_comm *comm, const wk_nccl_id *id, int rank, int size, int gpu) {
    const wki_plugin *plugin = comm ? wki_plugin_for(gpu) : NULL;
    if (plugin && size > 1) {
        comm->nccl_calls = plugin->nccl;
        comm->nccl = plugin->nccl->open(gpu, id->bytes, rank, size, comm->timeout);
    }
    if (!plugin || (size > 1 && !comm->nccl)) {
        wk_comm_free(comm);
        return NULL;
    }
    comm->rank = rank;
    comm->size = size;
    comm->gpu = gpu;
    return comm;
}

wk_comm *wk_comm_from_nccl_id(const wk_nccl_id *id, int rank, int size, wk_device device,
                              const wk_comm_options *options) {
    bool entered = wki_enter("comm_from_nccl_id", WKI_CALLER);
    wk_comm_options o = read_options(options);
    wk_comm *comm = NULL;
    if (!id) {
        wki_fail(WK_ERROR_ARGUMENT, "the id is NULL");
    } else if (rank < 0 || rank >= size) {
        wki_fail(WK_ERROR_ARGUMENT, "there is no rank %d among %d", rank, size);
    } else if (device.type != WK_DEVICE_CUDA) {
        wki_fail(WK_ERROR_DEVICE, "NCCL joins GPUs, and the device is not one");
    } else {
        comm = join_nccl(new_comm(NULL, o.timeout, o.check_agreement), id, rank, size, device.index);
    }
    return place(comm, &o, entered);
}

/* Subgroups */

typedef struct {
    int color, key, rank, context;
} applicant;

static int compare_applicants(const void *a, const void *b) {
    const applicant *x = a, *y = b;
    return x->key != y->key ? (x->key > y->key) - (x->key < y->key) : x->rank - y->rank;
}

/* Each subgroup's first rank makes its id. Ranks that join none take part too. */
static wk_comm *derive_without_mpi(wk_comm *parent, const int *members, int size) {
    wk_nccl_id own = {{0}}, *ids = wki_alloc_array((size_t)parent->size, sizeof *ids);
    int rank = 0;
    while (rank < size && members[rank] != parent->rank) {
        rank++;
    }
    if (size > 1 && rank == 0) {
        parent->nccl_calls->new_id(own.bytes);
    }
    wk_comm *comm = NULL;
    if (wki_comm_exchange(parent, "a start of NCCL", ids, &own, sizeof own) == WK_OK && ids && size) {
        comm = join_nccl(new_comm(NULL, parent->timeout, parent->checks_agreement), &ids[members[0]], rank, size,
                         parent->gpu);
    }
    wki_free(ids);
    return comm;
}

static wk_comm *derive(wk_comm *parent, const int *members, int size, int context) {
    wk_comm *comm = NULL;
    if (!parent->channel && parent->size > 1) {
        comm = derive_without_mpi(parent, members, size);
    } else if (size) {
        wki_channel *channel = size > 1 ? wki_channel_derive(parent->channel, members, size, context) : NULL;
        comm = wk_error() ? NULL : new_comm(channel, parent->timeout, parent->checks_agreement);
        if (!comm) {
            wk_comm_abort(parent, NULL);
        }
    }
    if (comm) {
        comm->family = parent->family;
        comm->placement = parent->placement;
    }
    return comm;
}

static wk_comm *split(wk_comm *parent, const char *what, int color, int key) {
    if (!parent) {
        wki_fail(WK_ERROR_ARGUMENT, "the communicator is NULL");
        return NULL;
    }
    applicant own = {color, key, parent->rank, parent->channel ? wki_channel_propose_context(parent->channel) : 0};
    applicant *all = wki_alloc_array((size_t)parent->size, sizeof *all);
    int *members = wki_alloc_array((size_t)parent->size, sizeof *members), size = 0, context = 0;
    wk_comm *comm = NULL;
    if (wki_comm_exchange(parent, what, all, &own, sizeof own) == WK_OK && all && members) {
        qsort(all, (size_t)parent->size, sizeof *all, compare_applicants);
        for (int i = 0; i < parent->size && color >= 0; i++) {
            if (all[i].color == color) {
                members[size++] = all[i].rank;
                context = all[i].context > context ? all[i].context : context;
            }
        }
        comm = derive(parent, members, size, context);
    }
    wki_free(all);
    wki_free(members);
    return comm;
}

wk_comm *wk_comm_split(wk_comm *comm, int color, int key) {
    bool entered = wki_enter("comm_split", WKI_CALLER);
    wk_comm *subgroup = split(comm, "comm_split", color, key);
    wki_leave(entered);
    return subgroup;
}

wk_comm *wki_comm_duplicate(wk_comm *comm, wk_device device) {
    if (comm && !wk_error()) {
        wki_comm_takes(comm, device);
    }
    wk_comm *twin =
        split(comm, device.type == WK_DEVICE_CPU ? "a communicator for CPUs" : "a communicator for GPUs", 0, 0);
    if (twin && wki_comm_connect(twin, device)) {
        wk_comm_free(twin);
        return NULL;
    }
    return twin;
}

/* The end */

void wk_comm_abort(wk_comm *comm, const char *reason) {
    if (!comm || comm->size == 1) {
        return;
    }
    reason = reason ? reason : wk_error() ? wk_error_message() : "it called wk_comm_abort";
    if (comm->channel) {
        wki_channel_abort(comm->channel, reason);
    }
    pthread_mutex_lock(&lock);
    for (wk_comm *other = living; other; other = other->next) {
        if (other->family == comm->family && other->nccl) {
            other->nccl_calls->abort(other->nccl, reason);
        }
    }
    pthread_mutex_unlock(&lock);
}

void wk_comm_free(wk_comm *comm) {
    if (!comm) {
        return;
    }
    wki_transfers_detach(comm);
    pthread_mutex_lock(&lock);
    wk_comm **link = &living;
    while (*link != comm) {
        link = &(*link)->next;
    }
    *link = comm->next;
    pthread_mutex_unlock(&lock);

    const char *trouble = wk_error() ? wk_error_message() : NULL;
    if (comm->channel) {
        wki_channel_poll();
        const char *failure = NULL;
        if (wki_channel_failure(comm->channel, &failure)) {
            trouble = "the communicator is broken";
            wk_comm_abort(comm, failure); /* or NCCL's end would wait behind a collective of its relatives */
        }
        wki_channel_close(comm->channel);
    }
    /* An orderly end of NCCL waits for the other ranks, who may never come after a failure. */
    if (comm->nccl && trouble) {
        comm->nccl_calls->abort(comm->nccl, trouble);
    }
    if (comm->nccl) {
        comm->nccl_calls->close(comm->nccl);
    }
    wki_free(comm);
}

int wk_comm_rank(const wk_comm *comm) {
    return comm ? comm->rank : 0;
}

int wk_comm_size(const wk_comm *comm) {
    return comm ? comm->size : 1;
}

int wk_comm_local_rank(const wk_comm *comm) {
    return comm ? comm->placement.local_rank : 0;
}

int wk_comm_local_size(const wk_comm *comm) {
    return comm ? comm->placement.local_size : 1;
}
