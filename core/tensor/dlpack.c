/* Lending tensors to other libraries, and borrowing theirs, through DLPack. */
#include <wick/dlpack.h>

#include "core/runtime/error.h"

#if WICK_WITH_DLPACK

#include <pthread.h>
#include <sys/queue.h>

#include <wick/autograd.h>
#include <wick/device.h>

#include "core/runtime/allocator.h"
#include "core/tensor/dlpack_abi.h"
#include "core/tensor/overlap.h"

static const DLDataType types[] = {
    [WK_F32] = {kDLFloat, 32, 1}, [WK_F64] = {kDLFloat, 64, 1}, [WK_BF16] = {kDLBfloat, 16, 1},
    [WK_I64] = {kDLInt, 64, 1},   [WK_U8] = {kDLUInt, 8, 1},    [WK_BOOL] = {kDLBool, 8, 1},
};

/* Lending */

typedef struct loan {
    union {
        DLManagedTensor plain;
        DLManagedTensorVersioned versioned;
    };
    wk_tensor *tensor; /* a private handle, so that nothing changes the shape and the strides that the borrower reads */
    LIST_ENTRY(loan) link;
} loan;

/* Elements that come back through another library carry that library's deleter, so only their address shows that they
 * are Wick's own. */
static LIST_HEAD(, loan) loans;
static pthread_mutex_t loans_lock = PTHREAD_MUTEX_INITIALIZER;

static void end_loan(loan *self) {
    pthread_mutex_lock(&loans_lock);
    LIST_REMOVE(self, link);
    pthread_mutex_unlock(&loans_lock);
    wki_unref(self->tensor);
    wki_free(self);
}

static void end_plain_loan(DLManagedTensor *self) {
    end_loan(self->manager_ctx);
}

static void end_versioned_loan(DLManagedTensorVersioned *self) {
    end_loan(self->manager_ctx);
}

static bool is_read_only(const wk_tensor *t) {
    return t->storage->is_read_only || (t->base ? t->base : t)->is_number;
}

static wk_status check_lendable(const wk_tensor *t, bool can_flag_read_only) {
    if (wki_check_argument(t, "the tensor")) {
        return wk_error();
    }
    if (wk_requires_grad(t)) {
        return wki_fail(WK_ERROR_AUTOGRAD,
                        "a tensor of shape %s requires grad, and no gradient can come back through DLPack. Pass "
                        "wk_detach of it.",
                        wki_shape_text(t).text);
    }
    if (is_read_only(t) && !can_flag_read_only) {
        return wki_fail(WK_ERROR_ARGUMENT,
                        "a tensor of shape %s is read-only, which this struct cannot say. Use wk_to_dlpack_versioned, "
                        "or clone it first.",
                        wki_shape_text(t).text);
    }
    return wk_device_synchronize(t->storage->device);
}

static loan *begin_loan(const wk_tensor *t, bool can_flag_read_only) {
    if (check_lendable(t, can_flag_read_only)) {
        return NULL;
    }
    wk_tensor *handle = wki_private_alias(t);
    loan *self = handle ? wki_alloc(sizeof *self) : NULL;
    if (!self) {
        wki_unref(handle);
        return NULL;
    }
    self->tensor = handle;
    pthread_mutex_lock(&loans_lock);
    LIST_INSERT_HEAD(&loans, self, link);
    pthread_mutex_unlock(&loans_lock);
    return self;
}

/* The offset goes into the address, since some borrowers ignore byte_offset. */
static DLTensor describe(wk_tensor *t) {
    wk_device device = t->storage->device;
    return (DLTensor){.data = wki_numel(wki_shape(t)) ? wki_array_of(t).data : NULL,
                      .device = {device.type == WK_DEVICE_CUDA ? kDLCUDA : kDLCPU, device.index},
                      .ndim = wki_rank(t),
                      .dtype = types[t->dtype],
                      .shape = t->geometry.shape.v,
                      .strides = t->geometry.strides};
}

DLManagedTensor *wk_to_dlpack(const wk_tensor *t) {
    bool entered = wki_enter("to_dlpack", WKI_CALLER);
    loan *self = begin_loan(t, false);
    if (self) {
        self->plain =
            (DLManagedTensor){.dl_tensor = describe(self->tensor), .manager_ctx = self, .deleter = end_plain_loan};
    }
    wki_leave(entered);
    return self ? &self->plain : NULL;
}

DLManagedTensorVersioned *wk_to_dlpack_versioned(const wk_tensor *t) {
    bool entered = wki_enter("to_dlpack_versioned", WKI_CALLER);
    loan *self = begin_loan(t, true);
    if (self) {
        self->versioned = (DLManagedTensorVersioned){.version = {DLPACK_MAJOR_VERSION, 0},
                                                     .manager_ctx = self,
                                                     .deleter = end_versioned_loan,
                                                     .flags = is_read_only(t) ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
                                                     .dl_tensor = describe(self->tensor)};
    }
    wki_leave(entered);
    return self ? &self->versioned : NULL;
}

/* Borrowing */

static wk_status read_dtype(DLDataType type, wk_dtype *dtype) {
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (types[i].code == type.code && types[i].bits == type.bits && types[i].lanes == type.lanes) {
            *dtype = (wk_dtype)i;
            return WK_OK;
        }
    }
    static const char *const kinds[] = {
        [kDLInt] = "int",       [kDLUInt] = "uint",       [kDLFloat] = "float", [kDLOpaqueHandle] = "handle",
        [kDLBfloat] = "bfloat", [kDLComplex] = "complex", [kDLBool] = "bool"};
    return wki_fail(WK_ERROR_DTYPE,
                    "Wick has no dtype like %s%d (DLPack's code %d, lanes %d). Convert it to float32, float64, "
                    "bfloat16, int64, uint8 or bool first.",
                    type.code < sizeof kinds / sizeof *kinds ? kinds[type.code] : "unknown", type.bits, type.code,
                    type.lanes);
}

static wk_status read_device(DLDevice where, wk_device *device) {
    if (where.device_type != kDLCPU && where.device_type != kDLCUDAHost && where.device_type != kDLCUDA) {
        return wki_fail(WK_ERROR_DEVICE, "DLPack's device type %d is neither host nor CUDA memory. Move it first.",
                        (int)where.device_type);
    }
    *device = where.device_type == kDLCUDA ? WK_CUDA(where.device_id) : WK_CPU;
    return WK_OK;
}

/* Leaves `strides` empty for row-major order. */
static wk_status read_layout(const DLTensor *source, wk_ints *shape, wk_ints *strides) {
    *shape = (wk_ints){source->ndim, {0}};
    *strides = (wk_ints){source->strides ? source->ndim : 0, {0}};
    if (wki_check_length(shape)) {
        return wk_error();
    }
    if (shape->n && !source->shape) {
        return wki_fail(WK_ERROR_ARGUMENT, "the shape of a tensor of rank %d is NULL", shape->n);
    }
    for (int d = 0; d < shape->n; d++) {
        shape->v[d] = source->shape[d];
        if (source->strides) {
            /* A stride that is never taken may hold anything. */
            strides->v[d] = source->strides[d] < 0 && shape->v[d] == 1 ? 1 : source->strides[d];
        }
    }
    return wki_check_shape(shape);
}

/* A tensor on the elements, which does not own them yet. */
static wk_tensor *wrap(const DLTensor *source) {
    wk_dtype dtype = WK_F32;
    wk_device device = WK_CPU;
    wk_ints shape, strides;
    if (read_dtype(source->dtype, &dtype) || read_device(source->device, &device) ||
        read_layout(source, &shape, &strides)) {
        return NULL;
    }
    if (wki_numel(&shape) == 0) {
        static double nowhere; /* an empty tensor need have no address, nor strides that make sense */
        return wk_from_blob(&nowhere, shape, WK_NO_DIMS, dtype, device, NULL, NULL);
    }
    void *data = source->data ? (char *)source->data + source->byte_offset : NULL;
    return wk_from_blob(data, shape, strides, dtype, device, NULL, NULL);
}

/* A new reference to a tensor on loan whose span holds all of t's, or NULL. */
static wk_tensor *find_lender(const wk_tensor *t) {
    wki_extent inner = wki_extent_of(t);
    wk_tensor *lender = NULL;
    pthread_mutex_lock(&loans_lock);
    for (const loan *each = LIST_FIRST(&loans); each && !lender; each = LIST_NEXT(each, link)) {
        wki_extent outer = wki_extent_of(each->tensor);
        if (outer.begin <= inner.begin && inner.end <= outer.end &&
            wk_device_equal(each->tensor->storage->device, t->storage->device)) {
            lender = wki_ref(each->tensor);
        }
    }
    pthread_mutex_unlock(&loans_lock);
    return lender;
}

/* Where it can, t takes the lender's storage too, so that round trips build no chain of loans. */
static void rejoin(wk_tensor *t, const wk_tensor *lender) {
    wki_version_unref(t->version);
    t->version = wki_version_ref(lender->version);
    t->storage->is_read_only = t->storage->is_read_only || lender->storage->is_read_only;
    if (t->dtype == lender->dtype && t->storage->is_read_only == lender->storage->is_read_only) {
        t->geometry.offset = ((char *)t->storage->data - (char *)lender->storage->data) / (int)wk_dtype_size(t->dtype);
        wki_storage_unref(t->storage);
        wki_count_up(&lender->storage->references);
        t->storage = lender->storage;
    }
}

/* `give_back` gets `owner` as its second argument. */
static wk_tensor *borrow(const DLTensor *source, bool read_only, wk_release_fn give_back, void *owner) {
    wk_tensor *t = wk_error() ? NULL : wrap(source);
    if (!t) {
        return NULL;
    }
    t->storage->is_read_only = read_only;
    t->storage->release = give_back;
    t->storage->user = owner;
    wk_tensor *lender = find_lender(t);
    if (lender) {
        rejoin(t, lender);
        wki_unref(lender);
    }
    return t;
}

static void give_back_plain(void *data, void *owner) {
    (void)data;
    DLManagedTensor *source = owner;
    if (source->deleter) {
        source->deleter(source);
    }
}

static void give_back_versioned(void *data, void *owner) {
    (void)data;
    DLManagedTensorVersioned *source = owner;
    if (source->deleter) {
        source->deleter(source);
    }
}

wk_tensor *wk_from_dlpack(DLManagedTensor *source) {
    bool entered = wki_enter("from_dlpack", WKI_CALLER);
    wk_tensor *t = NULL;
    if (!source) {
        wki_fail(WK_ERROR_ARGUMENT, "the source is NULL");
    } else {
        t = borrow(&source->dl_tensor, false, give_back_plain, source);
    }
    wki_leave(entered);
    return t;
}

wk_tensor *wk_from_dlpack_versioned(DLManagedTensorVersioned *source) {
    bool entered = wki_enter("from_dlpack_versioned", WKI_CALLER);
    wk_tensor *t = NULL;
    if (!source) {
        wki_fail(WK_ERROR_ARGUMENT, "the source is NULL");
    } else if (source->version.major != DLPACK_MAJOR_VERSION) {
        wki_fail(WK_ERROR_UNSUPPORTED, "the source is from DLPack %u.%u, and Wick reads %d.x", source->version.major,
                 source->version.minor, DLPACK_MAJOR_VERSION);
    } else {
        t = borrow(&source->dl_tensor, source->flags & DLPACK_FLAG_BITMASK_READ_ONLY, give_back_versioned, source);
    }
    wki_leave(entered);
    return t;
}

#else

static void *switched_off(const char *name, const void *argument) {
    (void)argument;
    wk_error_set(WK_ERROR_UNSUPPORTED, "%s(): Wick was built with WICK_WITH_DLPACK=OFF", name);
    return NULL;
}

struct DLManagedTensor *wk_to_dlpack(const wk_tensor *t) {
    return switched_off("to_dlpack", t);
}
struct DLManagedTensorVersioned *wk_to_dlpack_versioned(const wk_tensor *t) {
    return switched_off("to_dlpack_versioned", t);
}
wk_tensor *wk_from_dlpack(struct DLManagedTensor *source) {
    return switched_off("from_dlpack", source);
}
wk_tensor *wk_from_dlpack_versioned(struct DLManagedTensorVersioned *source) {
    return switched_off("from_dlpack_versioned", source);
}

#endif
