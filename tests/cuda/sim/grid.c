/* Running a grid. A thread runs until it has to wait, and a warp until none of its threads can run, so that nothing
 * happens in step that was not asked to. A thread that never waits hands its fiber to the next with no switch. */
#include "tests/cuda/sim/grid.h"

#include <stdio.h>

#include "tests/cuda/sim/access.h"
#include "tests/cuda/sim/fiber.h"

enum { MAX_WARPS = SIM_MAX_THREADS / SIM_WARP };

/* Kernels see these as constants, which for any one thread they are. */
uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

typedef struct {
    sim_fiber *fiber; /* NULL before it starts */
    uint3 index;
    sim_warp_op op;
    unsigned mask, source;
    int64_t value, result;
} thread;

typedef struct {
    unsigned ready, meeting; /* of lanes */
} warp;

static struct {
    void (*call)(const void *closure);
    const void *closure;
    uint64_t blocks, blocks_begun;
    unsigned size, alive, ready_warps;
    unsigned at_barrier;
    int barrier_line, votes, last_votes;
    thread *running;
} grid;

static thread threads[SIM_MAX_THREADS];
static warp warps[MAX_WARPS];
static sim_fiber *idle_fibers[SIM_MAX_THREADS];
static unsigned idle_count;

void sim_print_thread(void) {
    if (grid.running) {
        fprintf(stderr, "    in thread (%u, %u, %u) of (%u, %u, %u), block (%u, %u, %u) of (%u, %u, %u)%s\n",
                threadIdx.x, threadIdx.y, threadIdx.z, blockDim.x, blockDim.y, blockDim.z, blockIdx.x, blockIdx.y,
                blockIdx.z, gridDim.x, gridDim.y, gridDim.z, sim_setting.reversed ? ", in reversed order" : "");
    }
}

static unsigned lanes_of(unsigned w) {
    unsigned count = grid.size - w * SIM_WARP;
    return count >= SIM_WARP ? ~0U : (1U << count) - 1;
}

static void wake(unsigned w, unsigned lanes) {
    warps[w].ready |= lanes;
    grid.ready_warps |= 1U << w;
}

static void wake_block(void) {
    for (unsigned w = 0; w * SIM_WARP < grid.size; w++) {
        wake(w, lanes_of(w));
    }
}

static void begin_block(void) {
    uint64_t serial = sim_setting.reversed ? grid.blocks - 1 - grid.blocks_begun : grid.blocks_begun;
    grid.blocks_begun++;
    blockIdx = (uint3){(unsigned)(serial % gridDim.x), (unsigned)(serial / gridDim.x % gridDim.y),
                       (unsigned)(serial / gridDim.x / gridDim.y)};
    grid.alive = grid.size;
    wake_block();
    sim_note_block();
}

static _Noreturn void report_deadlock(void) {
    for (unsigned w = 0; w < MAX_WARPS; w++) {
        if (warps[w].meeting) {
            unsigned mask = threads[w * SIM_WARP + (unsigned)__builtin_ctz(warps[w].meeting)].mask;
            sim_fault("lanes 0x%08x of warp %u never come to a warp function whose mask, 0x%08x, names them",
                      mask & ~warps[w].meeting, w, mask);
        }
    }
    sim_fault("only %u of %u threads come to the barrier on line %d", grid.at_barrier, grid.size, grid.barrier_line);
}

static unsigned first_of(unsigned set) {
    return (unsigned)(sim_setting.reversed ? 31 - __builtin_clz(set) : __builtin_ctz(set));
}

/* Makes another thread the running one, and returns it. NULL when the grid is done. */
static inline thread *choose(void) {
    if (!grid.ready_warps) {
        if (grid.alive) {
            report_deadlock();
        }
        if (grid.blocks_begun == grid.blocks) {
            return grid.running = NULL;
        }
        begin_block();
    }
    unsigned w = first_of(grid.ready_warps), lane = first_of(warps[w].ready);
    warps[w].ready &= ~(1U << lane);
    grid.ready_warps &= warps[w].ready ? ~0U : ~(1U << w);
    sim_running_thread = w * SIM_WARP + lane;
    grid.running = &threads[sim_running_thread];
    threadIdx = grid.running->index;
    return grid.running;
}

static void run_threads(void) {
    for (;;) {
        thread *self = grid.running;
        grid.call(grid.closure);
        sim_fiber *fiber = self->fiber;
        self->fiber = NULL;
        grid.alive--;
        thread *next = choose();
        if (next && !next->fiber) {
            next->fiber = fiber;
        } else {
            idle_fibers[idle_count++] = fiber;
            sim_switch_fiber(fiber, next ? next->fiber : sim_host_fiber());
        }
    }
}

static void give_way(sim_fiber *from) {
    thread *next = choose();
    if (!next->fiber) { // NOLINT(clang-analyzer-core.NullDereference): the grid is not done while a thread waits
        next->fiber = idle_count ? idle_fibers[--idle_count] : sim_new_fiber(run_threads);
    }
    if (next->fiber != from) {
        sim_switch_fiber(from, next->fiber);
    }
}

void sim_run_grid(dim3 blocks, dim3 block, void (*call)(const void *closure), const void *closure) {
    grid.size = block.x * block.y * block.z;
    if (block.x != blockDim.x || block.y != blockDim.y || block.z != blockDim.z) {
        for (unsigned i = 0; i < grid.size; i++) {
            threads[i].index = (uint3){i % block.x, i / block.x % block.y, i / block.x / block.y};
        }
    }
    gridDim = blocks;
    blockDim = block;
    grid.call = call;
    grid.closure = closure;
    grid.blocks = (uint64_t)blocks.x * blocks.y * blocks.z;
    grid.blocks_begun = 0;
    give_way(sim_host_fiber());
}

int sim_barrier(int vote, int line) {
    if (grid.at_barrier++ > 0 && line != grid.barrier_line) {
        sim_fault("threads of one block wait at two barriers, on lines %d and %d", grid.barrier_line, line);
    }
    grid.barrier_line = line;
    grid.votes += vote != 0;
    if (grid.at_barrier == grid.size) {
        grid.last_votes = grid.votes;
        grid.votes = 0;
        grid.at_barrier = 0;
        sim_note_barrier();
        wake_block();
    }
    give_way(grid.running->fiber);
    return grid.last_votes;
}

/* The lane whose value a shuffle takes. One that would leave its group of `width` lanes takes its own. */
static unsigned source_of(sim_warp_op op, unsigned lane, unsigned operand, unsigned width) {
    if (width == 0 || width > SIM_WARP || (width & (width - 1))) {
        sim_fault("a shuffle's width, %u, is no power of two up to 32", width);
    }
    unsigned first = lane & ~(width - 1), end = first + width;
    operand %= SIM_WARP;
    switch (op) {
    case SIM_SHUFFLE_UP:
        return lane >= first + operand ? lane - operand : lane;
    case SIM_SHUFFLE_DOWN:
        return lane + operand < end ? lane + operand : lane;
    case SIM_SHUFFLE_XOR:
        return (lane ^ operand) < end ? lane ^ operand : lane;
    default:
        return first + (operand & (width - 1));
    }
}

static int64_t combine(const thread *lanes, const thread *self) {
    int64_t result = self->op == SIM_MIN || self->op == SIM_MAX ? self->value : 0;
    for (unsigned rest = self->mask; rest; rest &= rest - 1) {
        int lane = __builtin_ctz(rest);
        int64_t value = lanes[lane].value;
        if (self->op == SIM_BALLOT || self->op == SIM_MATCH) {
            result |= (int64_t)(self->op == SIM_BALLOT ? value != 0 : value == self->value) << lane;
        } else if (self->op == SIM_SUM) {
            result += value;
        } else if (self->op == SIM_MIN ? value < result : value > result) {
            result = value;
        }
    }
    return result;
}

/* Gives each lane of the mask its result, unless one of them is still in a meeting of other lanes. */
static void try_to_meet(unsigned w, sim_warp_op op, unsigned mask) {
    thread *lanes = &threads[(size_t)w * SIM_WARP];
    for (unsigned rest = mask; rest; rest &= rest - 1) {
        const thread *t = &lanes[__builtin_ctz(rest)];
        if (t->mask != mask) {
            return;
        }
        if (t->op != op) {
            sim_fault("lanes of warp %u wait in two different warp functions", w);
        }
    }
    for (unsigned rest = op == SIM_SYNC ? 0 : mask; rest; rest &= rest - 1) {
        thread *t = &lanes[__builtin_ctz(rest)];
        /* What comes from a lane outside the mask is undefined: here, NaN. */
        t->result = op >= SIM_BALLOT ? combine(lanes, t) : mask >> t->source & 1 ? lanes[t->source].value : -1;
    }
    if (op == SIM_SYNC) {
        sim_note_warp_barrier(w, mask);
    }
    warps[w].meeting &= ~mask;
    wake(w, mask);
}

int64_t sim_meet(sim_warp_op op, unsigned mask, int64_t value, unsigned operand, unsigned width) {
    thread *self = grid.running;
    unsigned w = sim_running_thread / SIM_WARP, lane = sim_running_thread % SIM_WARP;
    if (!(mask >> lane & 1)) {
        sim_fault("lane %u calls a warp function whose mask, 0x%08x, leaves it out", lane, mask);
    }
    self->op = op;
    self->mask = mask;
    self->value = value;
    self->source = source_of(op, lane, operand, width);
    warps[w].meeting |= 1U << lane;
    if ((warps[w].meeting & mask) == mask) {
        try_to_meet(w, op, mask);
    }
    give_way(self->fiber);
    return self->result;
}
