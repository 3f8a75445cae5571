/* Scopes: each thread keeps one stack of the objects that it owns, with a marker where each open scope begins. */
#include "core/runtime/scope.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/site.h"
#include "core/tensor/access.h"

/* A serial is a thread's number above a count of its scopes, so no two are alike. A scope that could not be opened has
 * one that no thread gets. */
enum { SERIAL_COUNT_BITS = 40, FIRST_CAPACITY = 256, UNOPENED = 1 };

typedef struct {
    void (*drop)(void *); /* NULL for a marker */
    union {
        void *object;
        uint64_t serial;
    };
    int callback_depth; /* of a marker */
} entry;

/* The stack lasts as long as its thread, and so longer than any allocator that the user sets: it comes from malloc. */
static WKI_THREAD_LOCAL struct {
    entry *entries;
    size_t count, capacity;
    uint64_t serial;
} stack;

static pthread_key_t exit_key;
static bool have_exit_key;

static inline void pop_to(size_t mark) {
    bool deferred = wki_defer_frees(true);
    while (stack.count > mark) {
        entry top = stack.entries[--stack.count];
        if (top.drop) {
            top.drop(top.object);
        }
    }
    wki_defer_frees(deferred);
}

static void end_root_scope(void *unused) {
    (void)unused;
    pop_to(0);
    free(stack.entries);
    stack.entries = NULL;
    stack.capacity = 0;
}

static void make_exit_key(void) {
    have_exit_key = pthread_key_create(&exit_key, end_root_scope) == 0;
}

static void start_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_uint_fast64_t threads;
    pthread_once(&once, make_exit_key);
    if (have_exit_key) {
        pthread_setspecific(exit_key, &stack);
    }
    stack.serial = (atomic_fetch_add(&threads, 1) + 1) << SERIAL_COUNT_BITS;
}

static bool grow_stack(void) {
    if (!stack.capacity) {
        start_thread();
    }
    size_t capacity = stack.capacity ? 2 * stack.capacity : FIRST_CAPACITY;
    entry *entries = realloc(stack.entries, capacity * sizeof *entries);
    if (!entries) {
        wki_fail(WK_ERROR_MEMORY, "out of memory for a scope of %zu objects", stack.count);
        return false;
    }
    stack.entries = entries;
    stack.capacity = capacity;
    return true;
}

static inline bool make_room(void) {
    return stack.count < stack.capacity || grow_stack();
}

void *wki_scope_own(void *object, void (*drop)(void *)) {
    if (!object) {
        return NULL;
    }
    if (!make_room()) {
        drop(object);
        return NULL;
    }
    stack.entries[stack.count++] = (entry){.drop = drop, .object = object};
    return object;
}

void *wki_scope_alloc(size_t count, size_t size) {
    return wki_scope_own(wki_alloc_zeroed(count, size), wki_free);
}

static void drop_tensor(void *t) {
    wki_unref(t);
}

wk_tensor *wki_adopt(wk_tensor *t) {
    return wki_scope_own(t, drop_tensor);
}

wk_tensor *wki_share(wk_tensor *t) {
    return wki_adopt(wki_ref(t));
}

wk_tensor *wki_claim(wk_tensor *t) {
    /* An op's results are among these, and a bound keeps a call with thousands of them from taking quadratic time. */
    enum { RECENT = 8 };
    for (size_t back = 1; t && back <= RECENT && back <= stack.count; back++) {
        entry *held = &stack.entries[stack.count - back];
        if (!held->drop) {
            break;
        }
        if (held->drop == drop_tensor && held->object == t) {
            held->object = NULL;
            return t;
        }
    }
    return wki_ref(t);
}

typedef struct {
    size_t count;
    wk_tensor *tensors[];
} owned_list;

static void drop_list(void *object) {
    owned_list *list = object;
    for (size_t i = 0; i < list->count; i++) {
        wki_unref(list->tensors[i]);
    }
    wki_free(list);
}

static owned_list *copy_list(wk_tensors tensors) {
    owned_list *list = wki_alloc_array(tensors.n + 1, sizeof(wk_tensor *));
    if (list) {
        list->count = tensors.n;
        for (size_t i = 0; i < tensors.n; i++) {
            list->tensors[i] = wki_ref(tensors.v[i]);
        }
    }
    return list;
}

wk_tensors wki_failed_list(void) {
    static wk_tensor *const nulls[WKI_FAILED_LIST_NULLS] = {NULL};
    return (wk_tensors){nulls, 0};
}

static wk_tensors own_list(owned_list *list) {
    return wki_scope_own(list, drop_list) ? (wk_tensors){list->tensors, list->count} : wki_failed_list();
}

wk_tensors wki_share_list(wk_tensors list) {
    return own_list(copy_list(list));
}

wk_scope wk_scope_begin(void) {
    if (!make_room()) {
        return (wk_scope){0, UNOPENED};
    }
    wk_scope scope = {stack.count, ++stack.serial};
    stack.entries[stack.count++] = (entry){.serial = scope.serial, .callback_depth = wki_callback_depth};
    return scope;
}

static inline bool is_open(wk_scope scope) {
    return scope.mark < stack.count && !stack.entries[scope.mark].drop &&
           stack.entries[scope.mark].serial == scope.serial;
}

static void refuse_to_end(wk_scope scope) {
    if (scope.serial != UNOPENED) {
        bool ours = scope.serial >> SERIAL_COUNT_BITS == stack.serial >> SERIAL_COUNT_BITS;
        wk_error_set(WK_ERROR_OWNERSHIP, "scope_end(): %s",
                     is_open(scope)  ? "a callback cannot end a scope around the call that is running it"
                     : !scope.serial ? "this scope did not come from wk_scope_begin"
                     : ours          ? "this scope has ended already, by itself or with a scope around it"
                                     : "this scope was begun on another thread");
    }
}

static inline bool check_open(wk_scope scope) {
    if (is_open(scope) && stack.entries[scope.mark].callback_depth >= wki_callback_depth) {
        return true;
    }
    refuse_to_end(scope);
    return false;
}

wk_tensor *wk_scope_end(wk_scope scope, wk_tensor *survivor) {
    if (!check_open(scope)) {
        return NULL;
    }
    wki_claim(survivor);
    pop_to(scope.mark);
    return wki_adopt(survivor);
}

wk_tensors wk_scope_end_many(wk_scope scope, wk_tensors survivors) {
    if (!check_open(scope)) {
        return wki_failed_list();
    }
    if (survivors.n && !survivors.v) {
        wk_error_set(WK_ERROR_ARGUMENT, "scope_end_many(): the list of %zu survivors is NULL", survivors.n);
    }
    owned_list *list = survivors.n && survivors.v ? copy_list(survivors) : NULL;
    pop_to(scope.mark);
    return own_list(list);
}

size_t wk_root_scope_size(void) {
    size_t count = 0;
    while (count < stack.count && stack.entries[count].drop) {
        count++;
    }
    return count;
}
