/* Doubles of the runtime's allocators.
 *
 * An allocation takes a slot of the arena whose size is a power of two, with a guard of at least one granule behind it.
 * Guards are kept by the table of granules, or by AddressSanitizer, to the byte and with no system call. */
#include "tests/cuda/sim/memory.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if SIM_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)0)
#endif

enum {
    SIZE_CLASSES = 34,
    HUGE_PAGE = 2 << 20,
    QUARANTINE_BYTES = 1 << 16 /* of each class stay free, so that a late use finds no new owner */
};

typedef struct {
    char *start;
    size_t bytes;
    size_t next_free;
    int size_class, device;
    bool live;
} allocation;

char *sim_arena;
sim_granule *sim_granules;

static allocation *slots, *pinned; /* slots are in the order of their addresses */
static size_t slot_count, pinned_count, arena_used, device_used[SIM_MAX_DEVICES];
static struct { size_t count, first, last; } free_slots[SIZE_CLASSES];

/* A protection key opens the arena to one thread with one instruction. Without one, mprotect opens it to all,
 * and visits each page to do so. Huge pages make those few, as long as the range never ends inside one. */
static int protection_key = -1;
static bool arena_open;
static struct sigaction earlier_handler;

bool sim_open_arena(bool open) {
    bool was_open = arena_open;
    arena_open = open;
    if (open == was_open || !sim_arena) {
        return was_open;
    }
    size_t length = (arena_used + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    int failed = protection_key >= 0 ? pkey_set(protection_key, open ? 0 : PKEY_DISABLE_ACCESS)
                                     : mprotect(sim_arena, length, open ? PROT_READ | PROT_WRITE : PROT_NONE);
    if (failed) {
        sim_fault("cannot change the protection of device memory");
    }
    return was_open;
}

static void on_segmentation_fault(int number, siginfo_t *info, void *context) {
    (void)context;
    if (sim_in_arena(info->si_addr)) {
        sim_fault("the host touches device memory: %s", sim_describe_address(info->si_addr));
    }
    sigaction(number, &earlier_handler, NULL); /* the instruction runs again, and faults into that one */
}

static void create_arena(void) {
    sim_arena = sim_reserve(SIM_ARENA_BYTES + HUGE_PAGE);
    sim_arena += -(uintptr_t)sim_arena % HUGE_PAGE;
    madvise(sim_arena, SIM_ARENA_BYTES, MADV_HUGEPAGE);
    sim_granules = sim_reserve(SIM_ARENA_BYTES / SIM_GRANULE * sizeof(sim_granule));
    arena_used = 4096; /* the first allocation has a guard before it too */
    ASAN_POISON_MEMORY_REGION(sim_arena, arena_used);
    protection_key = sim_setting.portable ? -1 : pkey_alloc(0, PKEY_DISABLE_ACCESS);
    int failed = protection_key >= 0 ? pkey_mprotect(sim_arena, SIM_ARENA_BYTES, PROT_READ | PROT_WRITE, protection_key)
                                     : mprotect(sim_arena, SIM_ARENA_BYTES, PROT_NONE);
    struct sigaction handler = {.sa_sigaction = on_segmentation_fault, .sa_flags = SA_SIGINFO};
    if (failed || sigaction(SIGSEGV, &handler, &earlier_handler)) {
        sim_fault("cannot protect device memory");
    }
}

static allocation *slot_at(const void *address) {
    size_t low = 0, high = sim_in_arena(address) ? slot_count : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (slots[middle].start <= (const char *)address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low ? &slots[low - 1] : NULL;
}

static bool holds(const allocation *a, const void *address, size_t bytes) {
    size_t offset = (uintptr_t)address - (uintptr_t)a->start;
    return a->live && offset <= a->bytes && bytes <= a->bytes - offset;
}

int sim_device_of(const void *address, size_t bytes) {
    const allocation *slot = slot_at(address);
    return slot && holds(slot, address, bytes) ? slot->device : -1;
}

bool sim_is_pinned(const void *address, size_t bytes) {
    for (size_t i = 0; i < pinned_count; i++) {
        if (holds(&pinned[i], address, bytes)) {
            return true;
        }
    }
    return false;
}

const char *sim_describe_address(const void *address) {
    static char text[128];
    const allocation *slot = slot_at(address);
    if (slot) {
        snprintf(text, sizeof text, "byte %td of %s allocation of %zu bytes on device %d",
                 (const char *)address - slot->start, slot->live ? "an" : "a freed", slot->bytes, slot->device);
    } else {
        snprintf(text, sizeof text, "%p, %s", address, sim_in_arena(address) ? "in no allocation" : "in host memory");
    }
    return text;
}

static allocation *take_slot(size_t bytes) {
    int size_class = 64 - __builtin_clzll(bytes + SIM_GRANULE - 1);
    size_t capacity = (size_t)1 << size_class;
    if (free_slots[size_class].count > QUARANTINE_BYTES / capacity) {
        allocation *slot = &slots[free_slots[size_class].first];
        free_slots[size_class].first = slot->next_free;
        free_slots[size_class].count--;
        return slot;
    }
    if (capacity > SIM_ARENA_BYTES - arena_used) {
        return NULL;
    }
    slots = sim_grow(slots, slot_count, sizeof *slots);
    slots[slot_count] = (allocation){.start = sim_arena + arena_used, .size_class = size_class};
    ASAN_POISON_MEMORY_REGION(sim_arena + arena_used, capacity);
    arena_used += capacity;
    return &slots[slot_count++];
}

static void set_live(allocation *slot, bool live) {
    slot->live = live;
    sim_granule *granule = &sim_granules[(slot->start - sim_arena) / SIM_GRANULE];
    for (size_t done = 0; done < slot->bytes; done += SIM_GRANULE) {
        size_t bytes = slot->bytes - done < SIM_GRANULE ? slot->bytes - done : SIM_GRANULE;
        *granule++ = (sim_granule){(uint16_t)(live ? bytes : 0), (uint16_t)slot->device};
    }
    device_used[slot->device] += live ? slot->bytes : -slot->bytes;
    sim_counted.live_bytes += live ? slot->bytes : -slot->bytes;
}

/* Each test is a new process, whose workspace and staging memory would take thousands of small page faults. */
static void *poison(char *block, size_t bytes) {
    size_t lead = -(uintptr_t)block % HUGE_PAGE;
    if (bytes >= lead + HUGE_PAGE) {
        madvise(block + lead, (bytes - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
    return memset(block, SIM_POISON, bytes);
}

static size_t bytes_free(void) {
    size_t used = device_used[sim_device];
    return used < sim_setting.memory_bytes ? sim_setting.memory_bytes - used : 0;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    SIM_ENTER();
    if (!devPtr) {
        return sim_error(cudaErrorInvalidValue);
    }
    sim_counted.allocations++;
    if (size == 0) {
        *devPtr = NULL;
        return cudaSuccess;
    }
    if (!sim_arena) {
        create_arena();
    }
    allocation *slot = size <= bytes_free() && size < SIM_ARENA_BYTES / 2 ? take_slot(size) : NULL;
    if (!slot) {
        return sim_error(cudaErrorMemoryAllocation);
    }
    slot->bytes = size;
    slot->device = sim_device;
    set_live(slot, true);
    ASAN_UNPOISON_MEMORY_REGION(slot->start, size);
    sim_open_arena(true);
    poison(slot->start, size);
    sim_open_arena(false);
    *devPtr = slot->start;
    return cudaSuccess;
}

/* The real call only may wait for queued work. This one never does, so work that still needs the memory faults. */
cudaError_t cudaFree(void *devPtr) {
    SIM_ENTER();
    if (!devPtr) {
        return cudaSuccess;
    }
    allocation *slot = slot_at(devPtr);
    if (!slot || !slot->live || slot->start != devPtr) {
        return sim_error(cudaErrorInvalidValue);
    }
    sim_counted.frees++;
    sim_counted.synchronizations++;
    set_live(slot, false);
    ASAN_POISON_MEMORY_REGION(slot->start, (size_t)1 << slot->size_class);
    size_t index = (size_t)(slot - slots);
    if (free_slots[slot->size_class].count++ == 0) {
        free_slots[slot->size_class].first = index;
    } else {
        slots[free_slots[slot->size_class].last].next_free = index;
    }
    free_slots[slot->size_class].last = index;
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    SIM_ENTER();
    *free = bytes_free();
    *total = sim_setting.memory_bytes;
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned int flags) {
    SIM_ENTER();
    if (!pHost || flags & ~(unsigned)(cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined)) {
        return sim_error(cudaErrorInvalidValue);
    }
    sim_counted.pinned_allocations++;
    void *block = NULL;
    if (size >= SIM_ARENA_BYTES || (size > 0 && posix_memalign(&block, SIM_GRANULE, size) != 0)) {
        return sim_error(cudaErrorMemoryAllocation);
    }
    if (block) {
        pinned = sim_grow(pinned, pinned_count, sizeof *pinned);
        pinned[pinned_count++] = (allocation){.start = poison(block, size), .bytes = size, .live = true};
    }
    *pHost = block;
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    return cudaHostAlloc(ptr, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void *ptr) {
    SIM_ENTER();
    for (size_t i = 0; i < pinned_count; i++) {
        if (pinned[i].start == ptr) {
            sim_counted.synchronizations++;
            pinned[i] = pinned[--pinned_count];
            free(ptr);
            return cudaSuccess;
        }
    }
    return sim_error(ptr ? cudaErrorInvalidValue : cudaSuccess);
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
    SIM_ENTER();
    int device = sim_device_of(ptr, 1);
    *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
    if (device >= 0) {
        *attributes = (struct cudaPointerAttributes){
            .type = cudaMemoryTypeDevice, .device = device, .devicePointer = (void *)ptr};
    } else if (sim_is_pinned(ptr, 1)) {
        *attributes = (struct cudaPointerAttributes){
            .type = cudaMemoryTypeHost, .devicePointer = (void *)ptr, .hostPointer = (void *)ptr};
    }
    return cudaSuccess;
}
