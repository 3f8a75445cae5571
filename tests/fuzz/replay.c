/* Stands in for libFuzzer: runs each file that the arguments name once. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

enum { MAX_SEED_BYTES = 1 << 20 };

int main(int argc, char **argv) {
    static uint8_t data[MAX_SEED_BYTES];
    fuzz_require(argc > 1);
    for (int i = 1; i < argc; i++) {
        puts(argv[i]);
        FILE *file = fopen(argv[i], "rb");
        fuzz_require(file);
        size_t size = fread(data, 1, sizeof data, file);
        fuzz_require(feof(file));
        fclose(file);
        LLVMFuzzerTestOneInput(data, size);
    }
    return EXIT_SUCCESS;
}
