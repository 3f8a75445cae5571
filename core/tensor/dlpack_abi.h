/* DLPack's header, and what releases before 1.0, such as Debian 12's, lack of the standard. */
#ifndef WICK_CORE_TENSOR_DLPACK_ABI_H
#define WICK_CORE_TENSOR_DLPACK_ABI_H

#include <dlpack/dlpack.h>

#ifndef DLPACK_MAJOR_VERSION
#define DLPACK_MAJOR_VERSION 1
#define DLPACK_FLAG_BITMASK_READ_ONLY UINT64_C(1)
#define kDLBool 6 /* a macro, since 0.8 has it as an enumerator */

typedef struct DLManagedTensorVersioned {
    struct {
        uint32_t major, minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
} DLManagedTensorVersioned;
#endif

#endif
