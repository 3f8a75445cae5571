/* Each thread's fault records, and turning one into an error. See the note "Faults" in runtime.h. */
#include <stdio.h>
#include <stdlib.h>

#include "cuda/device.h"

/* A thread that ends leaves its slots to later ones. */
typedef struct wki_cuda_fault_slot {
    wki_cuda_fault_record *record;
    struct wki_cuda_fault_slot *next;
} slot;

static _Thread_local struct {
    slot *slots[WKI_MAX_GPUS];
    uint64_t unchecked; /* a bit for each device whose record a kernel may have written since it was read */
    unsigned long long serial;
    uint64_t raised;
} mine;
_Static_assert(WKI_MAX_GPUS <= 64, "each device needs a bit");

static pthread_key_t exit_key;
static bool have_exit_key;

static void leave_slots(void *unused) {
    (void)unused;
    for (int i = 0; i < WKI_MAX_GPUS; i++) {
        if (mine.slots[i]) {
            wki_cuda_device *device = wki_cuda_device_at(i);
            pthread_mutex_lock(&device->lock);
            mine.slots[i]->next = device->spare_fault_slots;
            device->spare_fault_slots = mine.slots[i];
            pthread_mutex_unlock(&device->lock);
            mine.slots[i] = NULL;
        }
    }
    mine.unchecked = 0;
}

static void make_exit_key(void) {
    have_exit_key = pthread_key_create(&exit_key, leave_slots) == 0;
}

static wk_status clear(wki_cuda_call *call, wki_cuda_fault_record *record) {
    return wki_cuda_check(call, cudaMemsetAsync(record, 0, sizeof *record, call->stream), "clear a fault");
}

static slot *take_slot(wki_cuda_call *call) {
    wki_cuda_device *device = call->device;
    pthread_mutex_lock(&device->lock);
    slot *taken = device->spare_fault_slots;
    device->spare_fault_slots = taken ? taken->next : NULL;
    pthread_mutex_unlock(&device->lock);
    if (!taken && !(taken = calloc(1, sizeof *taken))) {
        wki_cuda_fail(call, WK_ERROR_MEMORY, "out of memory for a thread's state on a GPU");
        return NULL;
    }
    if ((!taken->record && !(taken->record = wki_cuda_allocate_lasting(call, sizeof *taken->record))) ||
        clear(call, taken->record)) {
        free(taken);
        return NULL;
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_exit_key);
    if (have_exit_key) {
        pthread_setspecific(exit_key, &mine);
    }
    return taken;
}

wki_cuda_fault wki_cuda_allow_fault(wki_cuda_call *call, wk_status status, const char *format) {
    int index = call->device->index;
    if (call->status || (!mine.slots[index] && !(mine.slots[index] = take_slot(call)))) {
        return (wki_cuda_fault){0};
    }
    mine.unchecked |= (uint64_t)1 << index;
    return (wki_cuda_fault){mine.slots[index]->record, ++mine.serial, {status, format, *wki_cuda_host->current_site()}};
}

const wki_cuda_fault_record *wki_cuda_possible_fault(const wki_cuda_call *call) {
    int index = call->device->index;
    return mine.unchecked >> index & 1 ? mine.slots[index]->record : NULL;
}

static void report(wki_cuda_call *call, const wki_cuda_fault_record *record) {
    uint64_t value = 0;
    for (int p = 0; p < WKI_FAULT_PARTS; p++) {
        value |= (record->parts[p] & ((1ULL << WKI_FAULT_PIECE_BITS) - 1)) << (p * WKI_FAULT_PIECE_BITS);
    }
    int64_t position = (int64_t)(~record->parts[0] >> WKI_FAULT_PIECE_BITS);
    char finding[384];
    /* A kernel on a communicator's stream may be in the middle of writing the record. */
    const char *format = record->origin.format ? record->origin.format : "a collective found an error";
    snprintf(finding, sizeof finding, format, (int64_t)value, position, record->bound);
    wki_site site = record->origin.site;
    bool has_path = site.path && site.path[0];
    wki_cuda_fail(call, record->origin.status, "an earlier %s%s%s%s%s failed on cuda:%d: %s",
                  site.name ? site.name : "call", site.name ? site.suffix : "", has_path ? " in '" : "",
                  has_path ? site.path : "", has_path ? "'" : "", call->device->index, finding);
}

wk_status wki_cuda_raise_fault(void) {
    wk_status status = WK_OK;
    while (mine.unchecked && !status) {
        int index = __builtin_ctzll(mine.unchecked);
        wki_cuda_fault_record *on_device = mine.slots[index]->record;
        wki_cuda_fault_record record = {0};
        wki_cuda_call call;
        wki_cuda_begin(&call, index);
        if (!wki_cuda_receive(&call, &record, on_device, sizeof record)) {
            mine.unchecked &= mine.unchecked - 1;
            if (record.serial && !clear(&call, on_device)) {
                mine.raised++;
                report(&call, &record);
            }
        }
        status = wki_cuda_end(&call);
    }
    return status;
}

uint64_t wki_cuda_faults_raised(void) {
    return mine.raised;
}
