/* A host that loads the library as a plug-in, given its path, and unloads it while a thread that used it still runs. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wick/wick.h>

#include "tests/embedding/process.h"

#define FIND(library, name) (__extension__(__typeof__(&(name))) dlsym(library, #name))

enum { SIDE = 300 }; /* enough to start OpenMP's threads */
/* The library's thread-local variables come out of a reserve of glibc's, which all such plug-ins share. */
enum { MOST_THREAD_LOCAL_BYTES = 512 };

static int find_thread_local_bytes(struct dl_phdr_info *object, size_t size, void *bytes) {
    (void)size;
    for (int i = 0; i < object->dlpi_phnum && strstr(object->dlpi_name, "/libwick.so"); i++) {
        if (object->dlpi_phdr[i].p_type == PT_TLS) {
            *(size_t *)bytes = object->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

/* It leaves tensors in the root scope and an error pending, which the thread's end cleans up. */
static void *use_and_unload(void *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return "dlopen failed";
    }
    size_t bytes = SIZE_MAX;
    dl_iterate_phdr(find_thread_local_bytes, &bytes);
    if (bytes > MOST_THREAD_LOCAL_BYTES) {
        return "the library has too many thread-local variables";
    }
    FIND(library, wk_set_num_threads)(2);
    wk_tensor *ones = FIND(library, wk_ones)(WK_INTS(SIDE, SIDE), WK_F64, WK_CPU);
    double sum = FIND(library, wk_item)(FIND(library, wk_sum)(FIND(library, wk_matmul)(ones, ones)));
    FIND(library, wk_item)(ones);
    if (sum != (double)SIDE * SIDE * SIDE || FIND(library, wk_error)() != WK_ERROR_SHAPE) {
        return "the library gave a wrong result";
    }
    return dlclose(library) == 0 ? NULL : "dlclose failed";
}

int main(int argc, char **argv) {
    char *before = describe_process();
    void *failure = argc == 2 ? NULL : "usage: test_dlopen LIBRARY";
    for (int round = 0; round < 3 && !failure; round++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, use_and_unload, argv[1]) != 0 || pthread_join(thread, &failure) != 0) {
            failure = "no thread";
        }
    }
    char *after = describe_process();
    const char *problem = failure ? failure : first_change(before, after);
    if (problem) {
        fprintf(stderr, "%s\n", problem);
    }
    free(before);
    free(after);
    return problem ? EXIT_FAILURE : EXIT_SUCCESS;
}
