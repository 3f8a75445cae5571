/* One lasting copy of each name. The copies outlive any allocator that the user sets, so they come from malloc. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"

enum { BUCKETS = 1024 }; /* a large model has a few thousand module paths */

typedef struct name {
    struct name *next;
    char text[];
} name;

const char *wki_intern(const char *text) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static name *buckets[BUCKETS];

    size_t hash = 0;
    size_t length = 0;
    for (; text[length]; length++) {
        hash = (hash * 31 + (unsigned char)text[length]) % BUCKETS;
    }
    pthread_mutex_lock(&lock);
    name *found = buckets[hash];
    while (found && strcmp(found->text, text) != 0) {
        found = found->next;
    }
    if (!found && (found = malloc(sizeof *found + length + 1)) != NULL) {
        memcpy(found->text, text, length + 1);
        found->next = buckets[hash];
        buckets[hash] = found;
    }
    pthread_mutex_unlock(&lock);
    if (!found) {
        wki_fail(WK_ERROR_MEMORY, "out of memory for the name '%s'", text);
        return NULL;
    }
    return found->text;
}
