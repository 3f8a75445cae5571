/* What the simulator reads from the file that it is linked into: where the kernels' shared variables and constants lie.
 *
 * device.cuh makes a __shared__ variable thread_local. That gathers them all in one block, those of templates too, and
 * the symbol table gives each one's size. */
#ifndef WICK_TESTS_CUDA_SIM_IMAGE_H
#define WICK_TESTS_CUDA_SIM_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    size_t offset, bytes;
} sim_variable;

typedef struct {
    size_t block_bytes;      /* of all thread-local variables */
    sim_variable *variables; /* the shared ones; the first is the dynamic shared memory */
    size_t count;
    uintptr_t constants, constants_end;
} sim_image;

sim_image sim_read_image(void);

/* Where the block lies for the calling host thread. */
char *sim_shared_block(const sim_image *image);

#endif
