/* Fibers, switched by a few instructions on x86-64, and elsewhere by swapcontext, which makes a system call. */
#include "tests/cuda/sim/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/cuda/sim/grid.h"
#include "tests/cuda/sim/state.h"

enum {
    STACK_BYTES = 256 << 10, /* a guard page, a copy of the parameters, the kernel, and the report of a fault */
    STAGGER_BYTES = 320      /* or the tops of all stacks would fight for one set of the cache */
};

struct sim_fiber {
    void *stack_pointer;
    ucontext_t *context; /* NULL where the stack pointer is all that there is to keep */
};

_Atomic uintptr_t sim_stacks, sim_stacks_bytes;

#if defined(__x86_64__) && defined(__ELF__)
enum { HAS_FAST_SWITCH = 1, SAVED_REGISTERS = 6 };

/* Saves the registers that a call must keep. No kernel changes the floating-point mode, so that is left alone. */
void sim_switch_stacks(void **from, void *to);
__asm__(".pushsection .text\n"
        ".globl sim_switch_stacks\n"
        ".hidden sim_switch_stacks\n"
        ".type sim_switch_stacks, @function\n"
        "sim_switch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi)\n"
        "mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".size sim_switch_stacks, . - sim_switch_stacks\n"
        ".popsection\n");
#else
enum { HAS_FAST_SWITCH = 0, SAVED_REGISTERS = 0 };
#define sim_switch_stacks(from, to) ((void)0)
#endif

sim_fiber *sim_host_fiber(void) {
    static ucontext_t context;
    static sim_fiber host = {.context = &context};
    return &host;
}

static ucontext_t *new_context(char *stack, size_t bytes, void (*entry)(void)) {
    ucontext_t *volatile context = sim_new(sizeof *context);
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    makecontext(context, entry, 0);
    return context;
}

sim_fiber *sim_new_fiber(void (*entry)(void)) {
    static sim_fiber fibers[SIM_MAX_THREADS];
    static char *stacks;
    static size_t count;
    if (!stacks) {
        stacks = sim_reserve((size_t)SIM_MAX_THREADS * STACK_BYTES);
        sim_stacks = (uintptr_t)stacks;
        sim_stacks_bytes = (size_t)SIM_MAX_THREADS * STACK_BYTES;
    }
    char *stack = stacks + count * STACK_BYTES;
    size_t guard = (size_t)getpagesize(), bytes = STACK_BYTES - count % 8 * STAGGER_BYTES;
    mprotect(stack, guard, PROT_NONE);
    sim_fiber *fiber = &fibers[count++];
    if (HAS_FAST_SWITCH && !sim_setting.portable) {
        /* The first switch pops zeros and returns into `entry`, whose own return address of 0 ends a stack trace. */
        uintptr_t *top = (uintptr_t *)(stack + bytes);
        top[-2] = (uintptr_t)entry;
        fiber->stack_pointer = top - 2 - SAVED_REGISTERS;
    } else {
        fiber->context = new_context(stack + guard, bytes - guard, entry);
    }
    return fiber;
}

void sim_switch_fiber(sim_fiber *from, sim_fiber *to) {
    if (from->context && to->context) {
        swapcontext(from->context, to->context);
    } else {
        sim_switch_stacks(&from->stack_pointer, to->stack_pointer);
    }
}
