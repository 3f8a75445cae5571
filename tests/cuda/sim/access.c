/* The checks of loads and stores.
 *
 * Kernels are compiled with -fsanitize=thread, which calls a hook before each access, and the hooks are here. A clock
 * ticks at each launch, block, barrier and fence. Each word of memory has a cell with a stamp of its last write and of
 * one read. Two accesses race if one writes, they are not both atomic, and nothing between their ticks orders them. */
#include "tests/cuda/sim/access.h"

#include <string.h>

#include "tests/cuda/sim/fiber.h"
#include "tests/cuda/sim/grid.h"
#include "tests/cuda/sim/image.h"
#include "tests/cuda/sim/memory.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef enum { READ, WRITE, ATOMIC } access_kind;

/* From the top: the tick, the thread, whether it is atomic, and which bytes of the word it touches. */
typedef uint64_t stamp;
enum { WORD = 4, STAMP_BYTES = 0xF, STAMP_ATOMIC = 0x10, THREAD_SHIFT = 6, TICK = 1 << 16 };

typedef struct {
    stamp write, read;
} cell;

typedef struct {
    stamp begin, end;
} interval;

unsigned sim_running_thread;

static struct {
    stamp now, launch, block, barrier;
    stamp warp_barrier[SIM_MAX_THREADS][SIM_WARP]; /* a thread's last with each lane of its warp */
    /* A block's work up to its last fence is ordered before what a later block does after an atomic. */
    interval *fenced;
    size_t fenced_count;
    bool after_atomic;
} times;

static struct {
    sim_image image;
    char *block;
    cell *cells;
    uint32_t *owners; /* for each word, 1 + the index of its variable, or 0 */
    stamp *last_used; /* for each variable, its last launch */
    size_t used;      /* by this launch */
} shared;

static cell *device_cells;
static int running_device;
static const char *accessor;

static stamp tick(void) {
    return times.now += TICK;
}

static void map_memory(void) {
    device_cells = sim_reserve(SIM_ARENA_BYTES / WORD * sizeof(cell));
    shared.image = sim_read_image();
    size_t words = shared.image.block_bytes / WORD + 1;
    shared.cells = sim_new(words * sizeof(cell));
    shared.owners = sim_new(words * sizeof(uint32_t));
    shared.last_used = sim_new(shared.image.count * sizeof(stamp));
    for (uint32_t i = 0; i < shared.image.count; i++) {
        sim_variable variable = shared.image.variables[i];
        for (size_t done = 0; done < variable.bytes; done += WORD) {
            shared.owners[(variable.offset + done) / WORD] = i + 1;
        }
    }
}

void sim_note_launch(int device, size_t dynamic_bytes) {
    if (!device_cells) {
        map_memory();
    }
    times.launch = tick();
    times.fenced_count = 0;
    running_device = device;
    accessor = "a kernel";
    shared.block = sim_shared_block(&shared.image);
    shared.image.variables[0].bytes = shared.used = dynamic_bytes;
    shared.last_used[0] = times.launch;
}

void sim_note_block(void) {
    times.block = times.barrier = tick();
    times.after_atomic = false;
    /* With hooks, each word gets its NaN when the block first touches it. */
    for (size_t i = 0; SIM_ADDRESS_SANITIZER && i < shared.image.count; i++) {
        memset(shared.block + shared.image.variables[i].offset, SIM_POISON, shared.image.variables[i].bytes);
    }
}

void sim_note_barrier(void) {
    times.barrier = tick();
}

void sim_note_warp_barrier(unsigned warp, unsigned lanes) {
    stamp now = tick();
    for (unsigned a = lanes; a; a &= a - 1) {
        for (unsigned b = lanes; b; b &= b - 1) {
            times.warp_barrier[warp * SIM_WARP + (unsigned)__builtin_ctz(a)][__builtin_ctz(b)] = now;
        }
    }
}

void sim_fence(void) {
    if (times.fenced_count == 0 || times.fenced[times.fenced_count - 1].begin != times.block) {
        times.fenced = sim_grow(times.fenced, times.fenced_count++, sizeof(interval));
    }
    times.fenced[times.fenced_count - 1] = (interval){times.block, tick()};
}

static unsigned thread_of(stamp s) {
    return (unsigned)(s % TICK >> THREAD_SHIFT);
}

static bool is_fenced(stamp earlier) {
    size_t i = times.fenced_count;
    while (i > 0 && times.fenced[i - 1].begin > earlier) {
        i--;
    }
    return i > 0 && earlier < times.fenced[i - 1].end;
}

/* Whether an earlier access comes before the running thread's next in every schedule. */
ALWAYS_INLINE bool is_ordered(stamp earlier) {
    if (earlier < times.block) {
        return earlier < times.launch || (times.after_atomic && is_fenced(earlier));
    }
    unsigned other = thread_of(earlier), self = sim_running_thread;
    return other == self || earlier < times.barrier ||
           (other / SIM_WARP == self / SIM_WARP && earlier < times.warp_barrier[self][other % SIM_WARP]);
}

static _Noreturn void report_race(const void *address, access_kind kind, stamp earlier, bool earlier_wrote) {
    static const char *const verbs[] = {"reads", "writes", "atomically changes"};
    sim_fault("race: %s %s %s, which thread %u of %s block has %s with no barrier between", accessor, verbs[kind],
              sim_in_arena(address) ? sim_describe_address(address) : "shared memory", thread_of(earlier),
              earlier < times.block ? "another" : "its", earlier_wrote ? "written" : "read");
}

/* `bytes` has a bit for each byte of the word that is touched. */
ALWAYS_INLINE void check_word(cell *c, unsigned bytes, access_kind kind, const void *address) {
    stamp now = times.now | sim_running_thread << THREAD_SHIFT | (kind == ATOMIC ? STAMP_ATOMIC : 0) | bytes;
    bool both_atomic = kind == ATOMIC && c->write & STAMP_ATOMIC;
    if (!is_ordered(c->write) && c->write & bytes && !both_atomic && sim_setting.check_races) {
        report_race(address, kind, c->write, true);
    }
    bool read_is_ordered = is_ordered(c->read);
    if (kind != READ && !read_is_ordered && c->read & bytes && sim_setting.check_races) {
        report_race(address, kind, c->read, false);
    }
    /* Of several readers the first is kept. If it is the one to write later, the other order shows the race. */
    stamp *kept = kind == READ ? &c->read : &c->write;
    if (kind != READ || read_is_ordered) {
        *kept = (*kept ^ now) <= STAMP_BYTES ? *kept | now : now;
    }
}

/* The access is aligned to its size. */
ALWAYS_INLINE void check_words(cell *cells, size_t offset, size_t size, access_kind kind, const void *address) {
    unsigned bytes = size >= WORD ? STAMP_BYTES : ((1U << size) - 1) << offset % WORD;
    for (size_t done = 0; done < size; done += WORD) {
        check_word(&cells[(offset + done) / WORD], bytes, kind, address);
    }
}

static _Noreturn void report_bad_address(const void *address, size_t size, access_kind kind) {
    sim_fault("%s on device %d %s %zu bytes that are not its own: %s", accessor, running_device,
              kind == READ ? "reads" : "writes", size, sim_describe_address(address));
}

static void check_shared(size_t offset, size_t size, access_kind kind) {
    uint32_t owner = shared.owners[offset / WORD];
    const sim_variable *variable = owner ? &shared.image.variables[owner - 1] : NULL;
    if (!variable || offset + size > variable->offset + variable->bytes) {
        sim_fault("a kernel %s outside its shared memory", kind == READ ? "reads" : "writes");
    }
    if (shared.last_used[owner - 1] != times.launch) {
        shared.last_used[owner - 1] = times.launch;
        shared.used += variable->bytes;
        if (shared.used > SIM_SHARED_BYTES) {
            sim_fault("a kernel uses %zu bytes of shared memory, and may use %d", shared.used, SIM_SHARED_BYTES);
        }
    }
    for (size_t word = offset / WORD; word * WORD < offset + size; word++) {
        if (shared.cells[word].write < times.block && shared.cells[word].read < times.block) {
            shared.cells[word] = (cell){0};
            memset(shared.block + word * WORD, SIM_POISON, WORD);
        }
    }
    check_words(shared.cells, offset, size, kind, shared.block + offset);
}

static void check_outside_arena(const void *address, size_t size, access_kind kind) {
    uintptr_t at = (uintptr_t)address;
    bool constant = kind == READ && at >= shared.image.constants && at < shared.image.constants_end;
    if (at - (uintptr_t)shared.block < shared.image.block_bytes) {
        check_shared(at - (uintptr_t)shared.block, size, kind);
    } else if (!constant && !sim_is_pinned(address, size)) {
        report_bad_address(address, size, kind);
    }
}

/* `size` is a power of two, up to 8. */
ALWAYS_INLINE void check(const void *address, size_t size, access_kind kind) {
    if ((uintptr_t)address % size != 0) {
        sim_fault("misaligned access of %zu bytes: %s", size, sim_describe_address(address));
    }
    if (!sim_in_arena(address)) {
        check_outside_arena(address, size, kind);
        return;
    }
    size_t offset = (size_t)((const char *)address - sim_arena);
    sim_granule granule = sim_granules[offset / SIM_GRANULE];
    if (offset % SIM_GRANULE + size > granule.bytes || granule.device != running_device) {
        report_bad_address(address, size, kind);
    }
    if (sim_setting.check_races) {
        check_words(device_cells, offset, size, kind, address);
    }
}

static void check_range(const char *address, size_t bytes, access_kind kind) {
    for (const char *end = address + bytes; address < end;) {
        if ((uintptr_t)address % WORD == 0 && end - address >= WORD) {
            check(address, WORD, kind);
            address += WORD;
        } else {
            check(address++, 1, kind);
        }
    }
}

void sim_check_range(const char *who, const void *address, size_t bytes, bool write) {
    accessor = who;
    check_range(address, bytes, write ? WRITE : READ);
}

void sim_check_atomic(const void *address, size_t bytes) {
    if (sim_is_on_a_fiber(address)) {
        sim_fault("an atomic function is called on a thread's own variable");
    }
    if (!SIM_ADDRESS_SANITIZER) {
        check(address, bytes, ATOMIC);
    }
    times.after_atomic = true;
}

#if !SIM_ADDRESS_SANITIZER
/* Host code in a .cu file calls the hooks too, and a thread's own variables need no check. */
ALWAYS_INLINE bool is_checked(const void *address) {
    return !sim_is_on_a_fiber(address) && sim_is_on_a_fiber(__builtin_frame_address(0));
}

/* The compiler calls the hook of 16 bytes for a pair of doubles too, so it cannot ask for more than their alignment.
 * The helper for vector loads asserts the rest. */
#define HOOK(name, size, kind) \
    void __tsan_##name##size(const char *address); \
    void __tsan_##name##size(const char *address) { \
        for (size_t done = 0; done < (size) && is_checked(address); done += 8) { \
            check(address + done, (size) < 8 ? (size) : 8, kind); \
        } \
    } \
    void __tsan_unaligned_##name##size(const char *address); \
    void __tsan_unaligned_##name##size(const char *address) { \
        __tsan_##name##_range(address, size); \
    }
#define HOOKS(name, kind) \
    void __tsan_##name##_range(const char *address, size_t bytes); \
    void __tsan_##name##_range(const char *address, size_t bytes) { \
        if (is_checked(address)) { \
            check_range(address, bytes, kind); \
        } \
    } \
    HOOK(name, 1, kind) HOOK(name, 2, kind) HOOK(name, 4, kind) HOOK(name, 8, kind) HOOK(name, 16, kind)

HOOKS(read, READ)
HOOKS(write, WRITE)

void __tsan_init(void);
void __tsan_init(void) {
}

/* The guard of a static variable in host code is read through this. */
char __tsan_atomic8_load(const char *address, int order);
char __tsan_atomic8_load(const char *address, int order) {
    (void)order;
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);
}
#endif
