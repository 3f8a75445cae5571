/* The contract tests: what the plug-in believes of the CUDA runtime, of kernels, and of cuBLAS and NCCL.
 *
 * They are built twice, like the plug-in: on the real libraries, and on the simulator's doubles, which are written from
 * the same beliefs. They are a module that is loaded on demand, so that wick-selftest starts where there is no CUDA. */
#ifndef WICK_TOOLS_SELFTEST_CONTRACTS_H
#define WICK_TOOLS_SELFTEST_CONTRACTS_H

typedef struct {
    const char *name; /* NULL beyond the last contract */
    enum { CONTRACT_HOLDS, CONTRACT_BROKEN, CONTRACT_DOES_NOT_APPLY } verdict;
    char detail[256];
} contract_outcome;

/* The module's one export. On a machine with no driver, only the contract about that applies. */
typedef contract_outcome contract_runner(int index, int device);
#define CONTRACT_RUNNER "wick_run_contract"

#endif
