/* Replacing a file so that a crash at any moment leaves the old one or the new one, whole.
 *
 * The new contents go into a hidden draft beside it, which is synced and then renamed over it. The draft's name is
 * fixed, so the next save clears away what a killed one left, and a lock on it has two writers take turns. */
#ifndef WICK_TRAIN_CHECKPOINT_ATOMIC_FILE_H
#define WICK_TRAIN_CHECKPOINT_ATOMIC_FILE_H

#include <limits.h>
#include <wick/error.h>

typedef struct {
    char text[PATH_MAX];
} wki_path;

/* Formats a path; fails if it is too long. */
wk_status wki_path_format(wki_path *path, const char *format, ...) WK_PRINTF(2, 3);

typedef struct {
    wki_path target;       /* with symbolic links followed, so that they stay links */
    wki_path folder;       /* ends in a slash */
    const char *name;      /* the last part of `target` */
    wki_path draft, alias; /* the latter is the draft of a further name */
    int descriptor;        /* of the draft, or -1 */
    bool is_committed;
} wki_atomic_file;

/* Makes an empty draft, to be written through `descriptor`. wki_atomic_end must follow, after a failure too. */
wk_status wki_atomic_begin(wki_atomic_file *file, const char *path);
/* Puts the finished draft on the disk. */
wk_status wki_atomic_sync(wki_atomic_file *file);
/* Gives the synced draft a further name in the same folder, replacing what had it. */
wk_status wki_atomic_link(wki_atomic_file *file, const char *path);
/* Gives it the target's name, and puts all these names on the disk. */
wk_status wki_atomic_commit(wki_atomic_file *file);
/* Removes the draft, unless it was committed. */
void wki_atomic_end(wki_atomic_file *file);

#endif
