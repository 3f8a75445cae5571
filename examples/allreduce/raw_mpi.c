/* MPI_Allreduce, on the MPI that wk_comm_new has started. */
#include "allreduce/raw.h"

#if WICK_WITH_MPI
#include <limits.h>
#include <mpi.h>

static void allreduce(wk_tensor *t) {
    MPI_Datatype type = wk_dtype_of(t) == WK_F32 ? MPI_FLOAT : MPI_DOUBLE;
    if (MPI_Allreduce(MPI_IN_PLACE, wk_data_ptr(t), (int)wk_numel(t), type, MPI_SUM, MPI_COMM_WORLD) != MPI_SUCCESS) {
        wk_error_set(WK_ERROR_USER, "MPI_Allreduce failed");
    }
}

raw_call raw_mpi(wk_comm *comm, wk_dtype dtype, int64_t largest_count) {
    bool is_able = wk_comm_size(comm) > 1 && dtype != WK_BF16 && largest_count <= INT_MAX;
    return (raw_call){"MPI_Allreduce", is_able ? allreduce : NULL, NULL};
}
#else
raw_call raw_mpi(wk_comm *comm, wk_dtype dtype, int64_t largest_count) {
    (void)comm;
    (void)dtype;
    (void)largest_count;
    return (raw_call){"MPI_Allreduce", NULL, NULL};
}
#endif
