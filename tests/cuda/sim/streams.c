/* Doubles of the runtime's streams and events, and the two orders in which their work runs.
 *
 * When the host waits for a point in a stream, the forward order runs only what that point depends on, so a read that
 * does not wait for its write finds nothing. The reversed order first runs all that the other streams can, so a write
 * that does not wait for an earlier read spoils it. */
#include "tests/cuda/sim/streams.h"

#include <stdlib.h>

#include "tests/cuda/sim/memory.h"

typedef struct work {
    struct work *next;
    sim_point after;
    void (*run)(void *payload);
    bool (*attempt)(void *payload);
    max_align_t payload[];
} work;

/* One that is destroyed stays, since its work still runs and events refer to it. */
struct CUstream_st {
    work *first, *last;
    uint64_t queued, done;
    int device;
    bool blocking, destroyed, polled;
};

struct CUevent_st {
    sim_point recorded;
    int device;
    bool destroyed, polled;
};

static cudaStream_t *streams, null_streams[SIM_MAX_DEVICES];
static cudaEvent_t *events;
static size_t stream_count, event_count;

static bool is_reached(sim_point p) {
    return !p.stream || p.stream->done >= p.count;
}

sim_point sim_end_of(cudaStream_t stream) {
    return (sim_point){stream, stream->queued};
}

/* Returns false if the stream's first work has to wait, or there is none. */
static bool run_first(cudaStream_t stream) {
    work *first = stream->first;
    if (!first || !is_reached(first->after) || (first->attempt && !first->attempt(first->payload))) {
        return false;
    }
    if (first->run) {
        first->run(first->payload);
    }
    stream->first = first->next;
    stream->done++;
    free(first);
    return true;
}

void sim_run_on(cudaStream_t stream) {
    if (stream->first) {
        bool was_open = sim_open_arena(true);
        while (run_first(stream)) {
        }
        sim_open_arena(was_open);
    }
}

static void run_all_but(cudaStream_t spared) {
    for (size_t i = stream_count; i-- > 0;) {
        if (streams[i] != spared) {
            sim_run_on(streams[i]);
        }
    }
}

bool sim_try_to_reach(sim_point goal) {
    if (is_reached(goal)) {
        return true;
    }
    bool was_open = sim_open_arena(true);
    for (bool moving = true; moving && !is_reached(goal);) {
        if (sim_setting.reversed) {
            run_all_but(goal.stream);
        }
        sim_point needed = goal.stream->first->after;
        moving = is_reached(needed) ? run_first(goal.stream) : sim_try_to_reach(needed);
    }
    sim_open_arena(was_open);
    return is_reached(goal);
}

static void reach(sim_point goal) {
    while (!sim_try_to_reach(goal)) {
        sim_pause(SIM_SHORT_PAUSE);
    }
}

void sim_finish(cudaStream_t stream) {
    reach(sim_end_of(stream));
}

static work *append(cudaStream_t stream, sim_point after, size_t bytes) {
    work *added = sim_new(sizeof *added + bytes);
    added->after = after;
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    stream->queued++;
    return added;
}

/* A device's null stream and its blocking streams wait for each other. */
static void order_with_null_stream(cudaStream_t stream) {
    cudaStream_t null = null_streams[stream->device];
    for (size_t i = 0; stream->blocking && i < stream_count; i++) {
        cudaStream_t other = streams[i];
        if (other->blocking && other->device == stream->device && other->first && (other == null) != (stream == null)) {
            append(stream, sim_end_of(other), 0);
        }
    }
}

void *sim_enqueue(cudaStream_t stream, void (*run)(void *payload), size_t bytes) {
    order_with_null_stream(stream);
    work *added = append(stream, (sim_point){0}, bytes);
    added->run = run;
    return added->payload;
}

void *sim_enqueue_attempts(cudaStream_t stream, sim_point after, bool (*attempt)(void *payload), size_t bytes) {
    order_with_null_stream(stream);
    work *added = append(stream, after, bytes);
    added->attempt = attempt;
    return added->payload;
}

static cudaStream_t new_stream(bool blocking) {
    cudaStream_t stream = sim_new(sizeof *stream);
    stream->device = sim_device;
    stream->blocking = blocking;
    streams = sim_grow(streams, stream_count, sizeof *streams);
    streams[stream_count++] = stream;
    return stream;
}

cudaStream_t sim_find_stream(cudaStream_t handle) {
    if (!handle) {
        null_streams[sim_device] = null_streams[sim_device] ? null_streams[sim_device] : new_stream(true);
        return null_streams[sim_device];
    }
    for (size_t i = 0; i < stream_count; i++) {
        if (streams[i] == handle && !handle->destroyed) {
            return handle;
        }
    }
    return NULL;
}

int sim_stream_device(cudaStream_t stream) {
    return stream->device;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags) {
    SIM_ENTER();
    if (!pStream || flags & ~(unsigned)cudaStreamNonBlocking) {
        return sim_error(cudaErrorInvalidValue);
    }
    *pStream = new_stream(!flags);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    SIM_ENTER();
    if (!stream || !sim_find_stream(stream)) {
        return sim_error(cudaErrorInvalidResourceHandle);
    }
    stream->destroyed = true;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    SIM_ENTER();
    stream = sim_find_stream(stream);
    if (!stream) {
        return sim_error(cudaErrorInvalidResourceHandle);
    }
    sim_counted.synchronizations++;
    order_with_null_stream(stream);
    sim_finish(stream);
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void) {
    SIM_ENTER();
    sim_counted.synchronizations++;
    for (size_t i = 0; i < stream_count; i++) {
        if (streams[i]->device == sim_device) {
            sim_finish(streams[i]);
        }
    }
    return cudaSuccess;
}

/* The first query finds unfinished work unfinished, and the second runs it, so that a polling loop ends. */
static cudaError_t poll(sim_point goal, bool *polled) {
    if (*polled) {
        sim_try_to_reach(goal);
    }
    *polled = !is_reached(goal);
    return sim_error(*polled ? cudaErrorNotReady : cudaSuccess);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    SIM_ENTER();
    stream = sim_find_stream(stream);
    return stream ? poll(sim_end_of(stream), &stream->polled) : sim_error(cudaErrorInvalidResourceHandle);
}

typedef struct {
    cudaHostFn_t function;
    void *user;
} host_call;

static void run_host_call(void *payload) {
    const host_call *call = payload;
    sim_open_arena(false);
    call->function(call->user);
    sim_open_arena(true);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData) {
    SIM_ENTER();
    stream = sim_find_stream(stream);
    if (!stream || !fn) {
        return sim_error(stream ? cudaErrorInvalidValue : cudaErrorInvalidResourceHandle);
    }
    *(host_call *)sim_enqueue(stream, run_host_call, sizeof(host_call)) = (host_call){fn, userData};
    return cudaSuccess;
}

static bool is_event(cudaEvent_t handle) {
    for (size_t i = 0; i < event_count; i++) {
        if (events[i] == handle) {
            return !handle->destroyed;
        }
    }
    return false;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags) {
    SIM_ENTER();
    if (!event || flags & ~(unsigned)(cudaEventBlockingSync | cudaEventDisableTiming)) {
        return sim_error(cudaErrorInvalidValue);
    }
    size_t i = 0;
    while (i < event_count && !events[i]->destroyed) {
        i++;
    }
    if (i == event_count) {
        events = sim_grow(events, event_count, sizeof *events);
        events[event_count++] = sim_new(sizeof **event);
    }
    *event = events[i];
    **event = (struct CUevent_st){.device = sim_device};
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    SIM_ENTER();
    if (!is_event(event)) {
        return sim_error(cudaErrorInvalidResourceHandle);
    }
    event->destroyed = true;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    SIM_ENTER();
    stream = sim_find_stream(stream);
    if (!stream || !is_event(event) || event->device != stream->device) {
        return sim_error(cudaErrorInvalidResourceHandle);
    }
    sim_enqueue(stream, NULL, 0);
    event->recorded = sim_end_of(stream);
    event->polled = false;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags) {
    SIM_ENTER();
    stream = sim_find_stream(stream);
    if (!stream || !is_event(event) || flags) {
        return sim_error(flags ? cudaErrorInvalidValue : cudaErrorInvalidResourceHandle);
    }
    append(stream, event->recorded, 0);
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    SIM_ENTER();
    if (!is_event(event)) {
        return sim_error(cudaErrorInvalidResourceHandle);
    }
    sim_counted.synchronizations++;
    reach(event->recorded);
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    SIM_ENTER();
    return is_event(event) ? poll(event->recorded, &event->polled) : sim_error(cudaErrorInvalidResourceHandle);
}
