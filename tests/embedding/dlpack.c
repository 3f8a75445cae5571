/* DLPack, from the side of the other library. scripts/interop has PyTorch and NumPy take that side. */
#include <pthread.h>
#include <string.h>

#include "core/tensor/dlpack_abi.h"
#include "tests/support/test.h"

/* A library's float64 matrix [[1, 2, 3], [4, 5, 6]], in both structs, which count their deleters' calls. */
typedef struct {
    double values[6];
    int64_t shape[2], strides[2];
    DLManagedTensor plain;
    DLManagedTensorVersioned versioned;
    int deleted;
} producer;

static producer other;

static void delete_plain(DLManagedTensor *self) {
    ((producer *)self->manager_ctx)->deleted++;
}

static void delete_versioned(DLManagedTensorVersioned *self) {
    ((producer *)self->manager_ctx)->deleted++;
}

static DLTensor *offer(bool versioned) {
    DLTensor matrix = {other.values, {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, other.shape, other.strides, 0};
    other = (producer){.values = {1, 2, 3, 4, 5, 6},
                       .shape = {2, 3},
                       .strides = {3, 1},
                       .plain = {matrix, &other, delete_plain},
                       .versioned = {{1, 0}, &other, delete_versioned, 0, matrix}};
    return versioned ? &other.versioned.dl_tensor : &other.plain.dl_tensor;
}

static wk_tensor *accept_offer(bool versioned) {
    return versioned ? wk_from_dlpack_versioned(&other.versioned) : wk_from_dlpack(&other.plain);
}

static wk_tensor *read_only_matrix(void) {
    offer(true);
    other.versioned.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    return accept_offer(true);
}

TEST_EACH(a_borrowed_tensor_is_the_producers_memory_until_its_last_view_goes, 2) {
    offer(_i)->strides = NULL;
    wk_scope outer = wk_scope_begin();
    wk_scope inner = wk_scope_begin();
    wk_tensor *row = wk_scope_end(inner, wk_select(accept_offer(_i), 0, 1));
    wk_mul_scalar_(row, 10);
    ck_assert(other.values[2] == 3 && other.values[3] == 40 && other.deleted == 0);
    wk_scope_end(outer, NULL);
    ck_assert_int_eq(other.deleted, 1);
}

TEST_EACH(strides_and_the_byte_offset_are_followed, 2) {
    offer(_i)->byte_offset = sizeof(double);
    memcpy(other.shape, (int64_t[]){2, 2}, sizeof other.shape);
    memcpy(other.strides, (int64_t[]){1, 3}, sizeof other.strides);
    assert_values(accept_offer(_i), 2, 5, 3, 6);
}

TEST(a_stride_that_is_never_taken_may_be_negative) {
    offer(false);
    other.shape[0] = 1;
    other.strides[0] = -3;
    assert_values(accept_offer(false), 1, 2, 3);
}

TEST(scalars_empty_tensors_pinned_memory_and_no_deleter_are_taken) {
    wk_scope scope = wk_scope_begin();
    *offer(false) = (DLTensor){&other.values[4], {kDLCUDAHost, 1}, 0, {kDLFloat, 64, 1}, NULL, NULL, 0};
    other.plain.deleter = NULL;
    wk_tensor *t = accept_offer(false);
    ck_assert(wk_dim(t) == 0 && wk_item(t) == 5 && wk_device_equal(wk_device_of(t), WK_CPU));
    wk_scope_end(scope, NULL);

    scope = wk_scope_begin();
    offer(false)->data = NULL;
    other.shape[0] = 0;
    assert_shape(accept_offer(false), 0, 3);
    wk_scope_end(scope, NULL);
    ck_assert_int_eq(other.deleted, 1);
}

static void assert_refused(bool versioned, wk_status status, const char *words) {
    wk_scope scope = wk_scope_begin();
    ck_assert_ptr_null(accept_offer(versioned));
    wk_scope_end(scope, NULL);
    assert_error(status, "from_dlpack", words);
    ck_assert_int_eq(other.deleted, 0);
}

TEST_EACH(a_refused_source_is_still_the_callers, 2) {
    offer(_i)->dtype = (DLDataType){kDLInt, 32, 1};
    assert_refused(_i, WK_ERROR_DTYPE, "int32");
    offer(_i)->dtype.lanes = 4;
    assert_refused(_i, WK_ERROR_DTYPE, "lanes 4");
    offer(_i)->dtype.code = 200;
    assert_refused(_i, WK_ERROR_DTYPE, "code 200");
    offer(_i)->device.device_type = kDLROCM;
    assert_refused(_i, WK_ERROR_DEVICE, "type 10");
    offer(_i)->ndim = WK_MAX_RANK + 1;
    assert_refused(_i, WK_ERROR_SHAPE, "9 dimensions");
    offer(_i)->ndim = -1;
    assert_refused(_i, WK_ERROR_SHAPE, "-1 dimensions");
    offer(_i)->shape = NULL;
    assert_refused(_i, WK_ERROR_ARGUMENT, "NULL");
    offer(_i)->shape[1] = -3;
    assert_refused(_i, WK_ERROR_SHAPE, "negative size");
    offer(_i)->strides[1] = -1;
    assert_refused(_i, WK_ERROR_SHAPE, "negative");
    offer(_i)->strides[0] = INT64_MAX;
    assert_refused(_i, WK_ERROR_SHAPE, "overflow");
    offer(_i)->byte_offset = 4;
    assert_refused(_i, WK_ERROR_ARGUMENT, "aligned");
    offer(_i)->data = NULL;
    assert_refused(_i, WK_ERROR_ARGUMENT, "NULL");
}

TEST(another_major_version_a_null_and_a_pending_error_are_refused) {
    offer(true);
    other.versioned.version.major = 2;
    assert_refused(true, WK_ERROR_UNSUPPORTED, "2.0");
    ck_assert(!wk_from_dlpack(NULL) && !wk_from_dlpack_versioned(NULL));
    assert_error(WK_ERROR_ARGUMENT, "NULL");
    ck_assert(!wk_to_dlpack(NULL) && !wk_to_dlpack_versioned(NULL));
    assert_error(WK_ERROR_ARGUMENT, "NULL");

    wk_tensor *t = F32(1);
    wk_error_set(WK_ERROR_USER, "earlier");
    ck_assert(!wk_to_dlpack(t) && !accept_offer(false) && other.deleted == 0);
    assert_error(WK_ERROR_USER, "earlier");
}

TEST(nothing_writes_a_read_only_tensor) {
    wk_tensor *t = read_only_matrix(), *ones = wk_ones_like(t);
    assert_values(wk_sum(t), 21);
    wk_add_(wk_detach(wk_select(t, 0, 1)), wk_scalar(1));
    assert_error(WK_ERROR_IN_PLACE, "add_", "read-only");
    wk_add_out(wk_data(t), ones, ones);
    assert_error(WK_ERROR_IN_PLACE, "read-only");
    wk_normal_(t, 0, 1, NULL);
    assert_error(WK_ERROR_IN_PLACE, "read-only");
    wk_foreach_add_(WK_TENSORS(t), WK_TENSORS(ones));
    assert_error(WK_ERROR_IN_PLACE, "read-only");
    wk_batch_norm(ones, wk_select(t, 0, 0), wk_select(t, 0, 1), NULL, NULL, true, 0.1, 1e-5);
    assert_error(WK_ERROR_IN_PLACE, "read-only");
    wk_comm *comm = wk_comm_new(NULL);
    wk_allreduce_(comm, t, WK_REDUCE_SUM);
    assert_error(WK_ERROR_IN_PLACE, "read-only");
    wk_comm_free(comm);

    wk_module *layer = wk_linear_new(3, 2, NULL), *twin = wk_linear_new(3, 2, NULL);
    wk_optimizer *optimizer = wk_sgd_new(wk_parameters(layer), NULL);
    wk_tensor *weight = wk_set_data(wk_get_parameter(layer, "weight"), t);
    wk_backward(wk_sum(weight));
    wk_optimizer_step(optimizer);
    assert_error(WK_ERROR_IN_PLACE, "read-only");
    wk_module_copy_state(layer, twin);
    assert_error(WK_ERROR_IN_PLACE, "read-only");
    wk_optimizer_free(optimizer);
    wk_module_free(layer);
    wk_module_free(twin);
    assert_values(t, 1, 2, 3, 4, 5, 6);
}

TEST_EACH(only_the_versioned_struct_lends_what_is_read_only, 2) {
    wk_tensor *t = _i ? wk_scalar(2) : read_only_matrix();
    ck_assert_ptr_null(wk_to_dlpack(t));
    assert_error(WK_ERROR_ARGUMENT, "read-only", "wk_to_dlpack_versioned");
    DLManagedTensorVersioned *lent = wk_to_dlpack_versioned(t);
    ck_assert(lent->version.major == 1 && lent->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
    wk_zero_(wk_from_dlpack_versioned(lent));
    assert_error(WK_ERROR_IN_PLACE, "read-only");
}

TEST_EACH(every_dtype_goes_out_and_comes_back, 6) {
    static const DLDataType expected[] = {{2, 32, 1}, {2, 64, 1}, {4, 16, 1}, {0, 64, 1}, {1, 8, 1}, {6, 8, 1}};
    wk_tensor *t = TENSOR((wk_dtype)_i, WK_INTS(3), 1, 0, 1);
    DLManagedTensorVersioned *lent = wk_to_dlpack_versioned(t);
    ck_assert_mem_eq(&lent->dl_tensor.dtype, &expected[_i], sizeof(DLDataType));
    ck_assert_uint_eq(lent->flags, 0);
    wk_tensor *back = wk_from_dlpack_versioned(lent);
    ck_assert_int_eq(wk_dtype_of(back), _i);
    assert_values(back, 1, 0, 1);
}

static void *call_deleter(void *lent) {
    ((DLManagedTensor *)lent)->deleter(lent);
    return NULL;
}

TEST(a_loan_outlasts_the_tensor_and_ends_on_any_thread) {
    wk_scope scope = wk_scope_begin();
    wk_tensor *t = wk_transpose(wk_slice(TENSOR(WK_F32, WK_INTS(2, 3), 1, 2, 3, 4, 5, 6), 1, 1, 3, 1), 0, 1);
    DLManagedTensor *lent = wk_to_dlpack(t);
    const DLTensor *seen = &lent->dl_tensor;
    ck_assert(seen->data == wk_data_ptr(t) && seen->byte_offset == 0 && seen->device.device_type == kDLCPU);
    wk_set_data(t, F32(7));
    wk_scope_end(scope, NULL);
    wk_full(WK_INTS(6), -1, WK_F32, WK_CPU); /* it would take the block, if that were free */

    ck_assert(seen->ndim == 2 && seen->shape[0] == 2 && seen->shape[1] == 2);
    ck_assert(seen->strides[0] == 1 && seen->strides[1] == 3 && ((float *)seen->data)[4] == 6);
    pthread_t thread;
    ck_assert(pthread_create(&thread, NULL, call_deleter, lent) == 0 && pthread_join(thread, NULL) == 0);
}

TEST(an_empty_tensor_is_lent_with_no_address) {
    DLManagedTensor *lent = wk_to_dlpack(wk_zeros(WK_INTS(0, 3), WK_F32, WK_CPU));
    ck_assert_ptr_null(lent->dl_tensor.data);
    assert_shape(wk_from_dlpack(lent), 0, 3);
}

TEST(a_tensor_that_requires_grad_is_not_lent) {
    ck_assert_ptr_null(wk_to_dlpack(wk_exp(LEAF(1))));
    assert_error(WK_ERROR_AUTOGRAD, "to_dlpack", "wk_detach");
}

/* The other library hands back part of the loan, in a struct of its own: as it is, or seen as bytes. */
TEST_EACH(a_write_to_what_comes_back_through_another_library_is_seen_by_backward, 2) {
    wk_tensor *y = wk_exp(LEAF(0, 1, 2));
    DLManagedTensor *lent = wk_to_dlpack(wk_detach(y));
    DLDataType type = _i ? (DLDataType){kDLUInt, 8, 1} : lent->dl_tensor.dtype;
    *offer(false) = (DLTensor){lent->dl_tensor.data, {kDLCPU, 0}, 1, type, other.shape, NULL, sizeof(double)};
    wk_tensor *back = wk_zero_(accept_offer(false));
    ck_assert_ptr_eq(wk_data_ptr(back), (double *)wk_data_ptr(y) + 1);
    wk_backward(wk_sum(y));
    assert_error(WK_ERROR_VERSION, "exp", "zero_");
    lent->deleter(lent);
}

TEST(a_write_to_the_lender_is_seen_by_what_was_saved_from_a_read_only_loan) {
    wk_tensor *t = F64(2, 3);
    DLManagedTensorVersioned *lent = wk_to_dlpack_versioned(t);
    lent->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    wk_tensor *back = wk_from_dlpack_versioned(lent);
    wk_tensor *loss = wk_sum(wk_mul(LEAF(1, 1), back));
    wk_zero_(back);
    assert_error(WK_ERROR_IN_PLACE, "read-only");
    wk_zero_(t);
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "zero_");
}

TEST(round_trips_build_no_chain) {
    wk_tensor *t = F32(1, 2), *back = wk_from_dlpack(wk_to_dlpack(t));
    size_t live = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_scope scope = wk_scope_begin();
    for (int i = 0; i < 100; i++) {
        wk_set_data(back, wk_from_dlpack(wk_to_dlpack(back)));
    }
    wk_scope_end(scope, NULL);
    ck_assert(wk_shares_storage(t, back));
    ck_assert_uint_eq(wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES), live);
}

static void exchange(void *t) {
    DLManagedTensor *lent = wk_to_dlpack(t);
    if (lent && !wk_from_dlpack(lent)) {
        lent->deleter(lent);
    }
}

TEST(running_out_of_memory_leaves_one_owner) {
    ck_assert_int_ge(test_fail_each_allocation(exchange, F32(1, 2)), 5);
}
