/* The plug-in's collectives, on NCCL, which it loads when a communicator first needs it.
 *
 * A communicator joins one GPU of each rank and has a stream of its own. Collectives are queued, and the host waits for
 * none. A thread watches each communicator, and aborts it if NCCL reports an error or a collective has been running on
 * the GPU for longer than the timeout. From then until `close`, its calls and every read from its GPU fail with the
 * reason. A collective that was cut short leaves a fault, so optimizer steps queued behind it change nothing.
 *
 * Nothing here checks that the ranks agree. All calls work with an error pending. One thread at a time may use a
 * communicator, and that thread hears of its faults. */
#ifndef WICK_CORE_BACKEND_NCCL_H
#define WICK_CORE_BACKEND_NCCL_H

#include <wick/error.h>

enum { WKI_NCCL_ID_BYTES = 128 };

typedef struct wki_nccl_comm wki_nccl_comm;

typedef enum {
    WKI_NCCL_ALLREDUCE,      /* `count` elements in `from` and in `to` */
    WKI_NCCL_BROADCAST,      /* the same; only the root's `from` is read */
    WKI_NCCL_ALLGATHER,      /* `count` elements in `from`, and that many for each rank in `to` */
    WKI_NCCL_REDUCE_SCATTER, /* the other way round */
    /* Takes no other argument. If this thread has a fault on any rank's GPU, it gets one on all, so that no rank steps
     * on gradients that another has spoiled. */
    WKI_NCCL_SHARE_FAULTS
} wki_nccl_kind;

/* In wk_reduce_op's order. A mean is for floating point only. For bool, a sum is "any" and a product "all". */
typedef enum { WKI_NCCL_SUM, WKI_NCCL_MEAN, WKI_NCCL_MIN, WKI_NCCL_MAX, WKI_NCCL_PRODUCT } wki_nccl_reduction;

/* The elements are contiguous and on the communicator's GPU. `from` and `to` are apart, or the smaller is this rank's
 * part of the larger, which for equal sizes is all of it. */
typedef struct {
    wki_nccl_kind kind;
    const void *from;
    void *to;
    size_t count;
    wk_dtype dtype;
    wki_nccl_reduction reduction;
    int root;
} wki_nccl_request;

typedef struct wki_nccl_calls {
    /* One rank makes an id, and all pass it to `open`. An id serves one communicator. */
    wk_status (*new_id)(char id[WKI_NCCL_ID_BYTES]);
    /* Waits up to the timeout, in seconds, for all ranks. NULL with an error raised on failure. */
    wki_nccl_comm *(*open)(int device_index, const char id[WKI_NCCL_ID_BYTES], int rank, int size, double timeout);
    /* Waits for what is queued, and frees it. It raises nothing. */
    void (*close)(wki_nccl_comm *comm);
    /* Ends what is queued without waiting for other ranks. Later errors quote `reason`. */
    void (*abort)(wki_nccl_comm *comm, const char *reason);

    /* Queues a collective behind all that the GPU has been given so far. Later work runs beside it, so until `finish`
     * has had the ticket, the caller keeps both buffers alive and queues nothing that conflicts with it. */
    wk_status (*start)(wki_nccl_comm *comm, const wki_nccl_request *request, uint64_t *ticket);
    /* Makes the GPU's later work wait for that collective and those before it. The host does not wait. */
    wk_status (*finish)(wki_nccl_comm *comm, uint64_t ticket);

    /* An allgather in the host's memory, for control messages where there is no MPI. This one waits. */
    wk_status (*exchange)(wki_nccl_comm *comm, void *all, const void *mine, size_t bytes);
} wki_nccl_calls;

#endif
