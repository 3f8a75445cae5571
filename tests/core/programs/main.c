/* Runs any number of random programs, or shows them.
 *
 *     random_programs run FIRST_SEED COUNT       prints those that fail, and the counts
 *     random_programs script FIRST_SEED COUNT    prints each one, with the oracle's values, for replay.py */
#include <stdlib.h>
#include <string.h>

#include "tests/core/programs/program.h"

static bool read_number(const char *text, uint64_t *number) {
    char *end = NULL;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end;
}

int main(int argc, char **argv) {
    uint64_t first_seed = 0, count = 0;
    bool script = argc == 4 && strcmp(argv[1], "script") == 0;
    if (argc != 4 || (!script && strcmp(argv[1], "run") != 0) || !read_number(argv[2], &first_seed) ||
        !read_number(argv[3], &count) || count == 0) {
        fputs("usage: random_programs run|script FIRST_SEED COUNT\n", stderr);
        return EXIT_FAILURE;
    }
    tally counts = run_programs(first_seed, count, stderr, script ? stdout : NULL);
    if (!script) {
        print_tally(&counts, stdout);
    }
    return counts.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
