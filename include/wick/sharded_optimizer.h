/* Sharding an optimizer's state among the ranks: ZeRO's first stage.
 *
 * Each rank keeps the state of its share of the parameters' elements, and updates only those. Then the ranks exchange
 * what they have written. So every rank needs the same parameters and the same gradients, as data parallelism gives
 * them, and ends with the bits that the whole optimizer would have given it. */
#ifndef WICK_SHARDED_OPTIMIZER_H
#define WICK_SHARDED_OPTIMIZER_H

#include <wick/comm.h>
#include <wick/optimizer.h>

/* Shards any optimizer, with the state that it has. All ranks call it, on equal optimizers, and the communicator must
 * outlive their steps. In a world of one rank it changes nothing.
 *
 * From then on each step is a collective. Groups can still be added, on all ranks alike, but combine optimizers first.
 * wk_optimizer_state then lists this rank's part of each tensor. Such a state loads any checkpoint of the optimizer,
 * from any number of ranks, with no collective and no copy of the whole; it cannot be saved. */
WK_API wk_status wk_optimizer_shard(wk_optimizer *optimizer, wk_comm *comm);

/* wk_optimizer_state for a save. All ranks call it. Rank 0 gets a copy of the whole state in the host's memory, with
 * the names and shapes of an optimizer that is not sharded, and cannot load into it. The others get their parts. For an
 * optimizer that is not sharded it is wk_optimizer_state, and no collective. */
WK_API wk_status wk_optimizer_consolidated_state(wk_optimizer *optimizer, wk_state *state, const char *prefix);

#endif
