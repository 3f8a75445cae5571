/* Errors: NULL propagates, and the first error sticks.
 *
 * A function that returns a pointer returns NULL on failure, and the others return a wk_status. The first error
 * stays, for its thread, until wk_error_clear. While it is pending every op refuses, so one check a step is enough.
 * Clean-up calls and the getters of a tensor's shape still work. A call that its checks refuse changes nothing.
 *
 * A list of tensors or modules is empty on failure, and its v[0] to v[63] can still be read and are NULL. So
 * wk_relu(wk_forward_many(lstm, inputs).v[0]) needs no check either. */
#ifndef WICK_ERROR_H
#define WICK_ERROR_H

#include <wick/base.h>

typedef enum {
    WK_OK = 0,
    WK_ERROR_ARGUMENT,    /* NULL, or a value that the call does not take */
    WK_ERROR_SHAPE,       /* shapes or strides that do not fit */
    WK_ERROR_DTYPE,       /* a dtype that the call does not take */
    WK_ERROR_DEVICE,      /* no such device, or tensors on two devices */
    WK_ERROR_INDEX,       /* an index, a target or a dimension out of range */
    WK_ERROR_MEMORY,      /* out of memory, or over a limit */
    WK_ERROR_OWNERSHIP,   /* a scope or a reference misused */
    WK_ERROR_IN_PLACE,    /* a destination that may not be written */
    WK_ERROR_VERSION,     /* a tensor that a gradient needs was overwritten */
    WK_ERROR_AUTOGRAD,    /* any other gradient that cannot be given */
    WK_ERROR_ALIASING,    /* an op broke its alias declaration */
    WK_ERROR_NOT_FINITE,  /* a NaN or an infinity where the caller asked to hear of one */
    WK_ERROR_NOT_FOUND,   /* no such file or name */
    WK_ERROR_IO,          /* the system refused a read or a write */
    WK_ERROR_FORMAT,      /* a file is damaged, cut off or of another kind */
    WK_ERROR_MISMATCH,    /* stored state does not fit what it is loaded into, or ranks disagree */
    WK_ERROR_UNSUPPORTED, /* switched off in this build, or missing on this device */
    WK_ERROR_USER,        /* for callbacks to raise */
    WK_ERROR_RANK,        /* another rank failed or left, or the link to it did */
    WK_ERROR_TIMEOUT      /* another rank did not answer in time */
} wk_status;

/* This thread's pending error, or WK_OK. */
WK_API wk_status wk_error(void);
/* Its message, or "". Valid until wk_error_clear. */
WK_API const char *wk_error_message(void);
WK_API void wk_error_clear(void);

/* Raises an error from a module, a hook or another callback, unless one is pending. The running module's path is
 * added to the message. Returns the error that is pending afterwards. */
WK_API wk_status wk_error_set(wk_status status, const char *format, ...) WK_PRINTF(2, 3);

/* Has `handler` called on this thread each time an error becomes pending: a place to print or to break. NULL removes
 * it. */
typedef void (*wk_error_handler)(wk_status status, const char *message, void *user);
WK_API void wk_set_error_handler(wk_error_handler handler, void *user);

#endif
