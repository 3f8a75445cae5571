/* Communicators from the host program's MPI. wick.h leaves this header out, because it needs MPI's own. */
#ifndef WICK_MPI_H
#define WICK_MPI_H

#include <mpi.h>
#include <wick/comm.h>

/* The ranks of `comm`, which all make this call. Wick works on a duplicate, leaves the error handlers alone, and never
 * ends or aborts an MPI that it did not start. */
static inline wk_comm *wk_comm_from_mpi(MPI_Comm comm, const wk_comm_options *options) {
    int started = 0, ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    /* At any other time the conversion would abort, and the library refuses before it reads the handle. */
    return wk_comm_from_mpi_fortran(started && !ended ? (int)MPI_Comm_c2f(comm) : 0, options);
}

#endif
