/* What the launcher has arranged, and how a machine's ranks share out its cores and GPUs. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <wick/device.h>

#include "core/backend/plugin.h"
#include "core/runtime/allocator.h"
#include "core/runtime/hash.h"
#include "core/runtime/settings.h"
#include "dist/communicator.h"

static int count_in(const char *variable) {
    const char *text = getenv(variable);
    long count = text ? strtol(text, NULL, 10) : 0;
    return count > 0 && count <= INT32_MAX ? (int)count : 0;
}

/* A batch script has Slurm's other variables, but only srun's tasks have those of a step. */
wki_launch wki_find_launch(void) {
    int ranks = count_in("OMPI_COMM_WORLD_SIZE"), tasks = count_in("SLURM_STEP_NUM_TASKS");
    ranks = ranks ? ranks : count_in("PMI_SIZE");
    bool reaches_mpi = ranks || getenv("PMIX_RANK") || getenv("PMI_RANK") || getenv("PMI_FD") || getenv("PMI_PORT");
    return (wki_launch){reaches_mpi, ranks ? ranks : tasks};
}

typedef struct {
    uint64_t machine;
    uint64_t process_space; /* equal where process ids mean the same; 0 if unknown */
    uint64_t visible_gpus;
    int64_t process_id;
    cpu_set_t cores;
} site;

static uint64_t process_space(void) {
    char boot[64] = "";
    struct stat space;
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    bool is_known = file && fgets(boot, sizeof boot, file) && stat("/proc/self/ns/pid", &space) == 0;
    if (file) {
        fclose(file);
    }
    return is_known ? wki_hash_text(boot) ^ space.st_ino : 0;
}

static site own_site(void) {
    char name[256] = "";
    gethostname(name, sizeof name - 1);
    const char *gpus = getenv("CUDA_VISIBLE_DEVICES");
    site own = {wki_hash_text(name), process_space(), gpus ? wki_hash_text(gpus) : 0, getpid(), {{0}}};
    sched_getaffinity(0, sizeof own.cores, &own.cores);
    return own;
}

/* A core that several ranks may run on counts for each by its share, whether the launcher has bound them or not. */
static void share_threads(const site *sites, int count, const site *own) {
    double share = 0;
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        int users = 0;
        for (int rank = 0; rank < count && CPU_ISSET(core, &own->cores); rank++) {
            users += sites[rank].machine == own->machine && CPU_ISSET(core, &sites[rank].cores);
        }
        share += users ? 1.0 / users : 0;
    }
    const double rounding = 1e-6;
    if (share > 0 && !wki_environment_flag("OMP_NUM_THREADS") && !wki_environment_flag("OMP_PLACES") &&
        !wki_environment_flag("OMP_PROC_BIND")) {
        wki_limit_threads(share < 1 ? 1 : (int)(share + rounding));
    }
}

wk_status wki_comm_place(wk_comm *comm, bool shares_threads) {
    site own = own_site(), *sites = wki_alloc_array((size_t)comm->size, sizeof *sites);
    if (wki_comm_exchange(comm, comm->checks_agreement ? "a new communicator" : "a new communicator without checks",
                          sites, &own, sizeof own) == WK_OK &&
        sites) {
        comm->placement = (wki_rank_placement){0, 0, 0};
        for (int rank = 0; rank < comm->size; rank++) {
            bool is_local = sites[rank].machine == own.machine, is_earlier = is_local && rank < comm->rank;
            comm->placement.local_size += is_local;
            comm->placement.local_rank += is_earlier;
            comm->placement.gpu_turn += is_earlier && sites[rank].visible_gpus == own.visible_gpus;
            if (comm->channel && own.process_space && sites[rank].process_space == own.process_space) {
                wki_channel_watch(comm->channel, rank, (int)sites[rank].process_id);
            }
        }
        if (shares_threads && comm->placement.local_size > 1) {
            share_threads(sites, comm->size, &own);
        }
    }
    wki_free(sites);
    return wk_error();
}

/* Slurm can give each task GPUs of its own under the same numbers, so there a turn beyond them proves no shortage. */
static void choose_gpu(const wk_comm *comm, wk_device *device) {
    int count = wki_plugin_for(0) ? wki_plugin_device_count() : 0, turn = comm ? comm->placement.gpu_turn : 0;
    if (count > 1 && turn >= count && comm->gpu < 0 && !getenv("SLURM_STEP_NUM_TASKS")) {
        wki_fail(WK_ERROR_DEVICE, "this machine has %d ranks but shows them %d GPUs, and NCCL needs one for each",
                 comm->placement.local_size, count);
    } else if (count) {
        *device = WK_CUDA(comm && comm->gpu >= 0 ? comm->gpu : turn % count);
    }
}

wk_status wk_comm_device(const wk_comm *comm, wk_device_type type, wk_device *device) {
    bool entered = wki_enter("comm_device", WKI_CALLER);
    if (!device || (type != WK_DEVICE_CPU && type != WK_DEVICE_CUDA)) {
        wki_fail(WK_ERROR_ARGUMENT, device ? "that is no type of device" : "the place for the device is NULL");
    } else if (!wk_error() && type == WK_DEVICE_CUDA) {
        choose_gpu(comm, device);
    } else if (!wk_error()) {
        *device = WK_CPU;
    }
    wki_leave(entered);
    return wk_error();
}
