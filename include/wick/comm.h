/* Communicators: the ranks of a job, and subgroups of them. docs/distributed.md has the whole story.
 *
 * CPU tensors travel by MPI, and GPU tensors by NCCL, on one GPU a rank. Each call that makes a communicator is a
 * collective: all ranks make it, in the same order. A communicator serves one thread at a time, and unless the host
 * program started MPI for several threads, that is the thread that started it.
 *
 * Ranks that disagree on a collective get WK_ERROR_MISMATCH, and if one comes to it with an error pending the others
 * get WK_ERROR_RANK. Nothing is written then, and the communicator still works. It breaks for good, with all that were
 * split from it or it from, when a rank aborts, dies or leaves while others wait for it (WK_ERROR_RANK) or does not
 * answer in time (WK_ERROR_TIMEOUT). The destination of a collective that was under way then holds anything.
 * A rank with an error pending waits only 5 s for the others to come to its collective, and then aborts. */
#ifndef WICK_COMM_H
#define WICK_COMM_H

#include <wick/error.h>

typedef struct wk_comm wk_comm;

typedef struct wk_comm_options {
    size_t size;
    /* The longest wait for another rank, in seconds. 0 stands for the environment's WICK_COMM_TIMEOUT, or else 600. */
    double timeout;
    /* Whether each collective first checks that the ranks agree. Without that, a mismatch can give wrong values, and a
     * rank that comes with an error pending breaks the communicator. */
    int check_agreement;
    /* Whether to limit the CPU kernels to this rank's share of its machine's cores. OMP_NUM_THREADS and
     * wk_set_num_threads override that. */
    int share_threads;
} wk_comm_options;
#define WK_COMM_DEFAULTS \
    { sizeof(wk_comm_options), 0, 1, 1 }
WK_API wk_status wk_comm_options_init(wk_comm_options *options, size_t size);

/* All ranks that mpirun or srun started. It starts MPI unless the host program has, and then wk_shutdown or exit ends
 * it. Without a launcher the world is one rank, and MPI is not started. */
WK_API wk_comm *wk_comm_new(const wk_comm_options *options);

/* The ranks of the host program's MPI communicator, given by its Fortran handle; <wick/mpi.h> takes C's. Wick works on
 * a duplicate, and never ends or aborts an MPI that it did not start. */
WK_API wk_comm *wk_comm_from_mpi_fortran(int handle, const wk_comm_options *options);

/* A communicator for GPU tensors that needs no MPI. One rank makes an id, the host program shares it out, and each rank
 * passes it with its own number and GPU. An id serves once. Agreement checks go through NCCL too, and wait for it. */
typedef struct {
    char bytes[128];
} wk_nccl_id;
WK_API wk_status wk_nccl_get_unique_id(wk_nccl_id *id);
WK_API wk_comm *wk_comm_from_nccl_id(const wk_nccl_id *id, int rank, int size, wk_device device,
                                     const wk_comm_options *options);

/* The subgroup of the ranks that pass the same color, ordered by key and then by rank, with comm's options. A negative
 * color gives NULL and no error. A subgroup may outlive comm. */
WK_API wk_comm *wk_comm_split(wk_comm *comm, int color, int key);

/* It waits for this rank's collectives that are under way. Only if NCCL was used does it wait for the other ranks to
 * call it, up to the timeout. Those that go on to another collective get an error. NULL is ignored. */
WK_API void wk_comm_free(wk_comm *comm);

/* Breaks the communicator, so that the other ranks get an error in whatever collective they wait, now or later. It
 * quotes `reason`, or for NULL this thread's pending error. It waits for nobody, raises nothing and ends no process.
 * It does nothing to NULL, to one rank alone, or to a communicator that is broken already. */
WK_API void wk_comm_abort(wk_comm *comm, const char *reason);

/* These work with an error pending, and take NULL for a world of one rank. */
WK_API int wk_comm_rank(const wk_comm *comm);
WK_API int wk_comm_size(const wk_comm *comm);
/* The same among the ranks on this machine. A subgroup has the numbers of the communicator that it came from. */
WK_API int wk_comm_local_rank(const wk_comm *comm);
WK_API int wk_comm_local_size(const wk_comm *comm);

/* This rank's device of that type. A machine's ranks take the GPUs that they see in turn, and a rank that sees only
 * one, as under Slurm's --gpus-per-task, takes that. It fails if there are too few. NULL is a world of one rank. */
WK_API wk_status wk_comm_device(const wk_comm *comm, wk_device_type type, wk_device *device);

#endif
