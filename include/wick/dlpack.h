/* Sharing tensors with other libraries through DLPack, with no copy. docs/embedding.md shows it in use.
 *
 * The two structs are only named here, so any release of dlpack.h goes with this header, and a program that just passes
 * them on needs none. The versioned one, from DLPack 1.0 on, can also say that the elements are read-only.
 *
 * Wick cannot see another library's writes: follow them with wk_increment_version. */
#ifndef WICK_DLPACK_H
#define WICK_DLPACK_H

#include <wick/error.h>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/* Lends t's elements until the result's deleter is called: once, on any thread. No scope owns the result. A tensor that
 * requires grad is refused, since its gradient would be cut silently: pass wk_detach(t). Only the versioned struct
 * takes a read-only tensor or a wk_scalar.
 *
 * On a GPU these wait for Wick's queued work, so any stream may use the elements at once. That use must be over, or
 * ordered before wk_cuda_stream, when Wick next touches them and when the deleter is called. */
WK_API struct DLManagedTensor *wk_to_dlpack(const wk_tensor *t);
WK_API struct DLManagedTensorVersioned *wk_to_dlpack_versioned(const wk_tensor *t);

/* A tensor on `source`'s elements. On success Wick owns `source`, and calls its deleter when it no longer needs it: on
 * the thread that drops the last reference, and possibly before this returns. On failure it is still the caller's.
 *
 * The elements have one of Wick's dtypes, lie in host or CUDA memory, are aligned, and have no negative stride. If they
 * are flagged read-only, every write to them is refused. If they are on loan from Wick, by whatever route they come
 * back, the result shares the lender's version counter, as wk_detach's does.
 *
 * On a GPU, the producer's work must be over or ordered before wk_cuda_stream. Wick waits for its own before it calls
 * the deleter. */
WK_API wk_tensor *wk_from_dlpack(struct DLManagedTensor *source);
WK_API wk_tensor *wk_from_dlpack_versioned(struct DLManagedTensorVersioned *source);

#endif
