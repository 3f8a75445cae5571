/* The commands of wick-checkpoint. Each returns whether it succeeded, and leaves the library's error pending. */
#ifndef WICK_TOOLS_CHECKPOINT_COMMANDS_H
#define WICK_TOOLS_CHECKPOINT_COMMANDS_H

#include <stdio.h>
#include <wick/wick.h>

typedef struct {
    const char *files[2];
    wk_load_options load;
    wk_save_options save;
} request;

bool list_command(const request *asked);
bool verify_command(const request *asked);
/* False, with no error, if the files differ. */
bool diff_command(const request *asked);
bool convert_command(const request *asked);

/* Writes at most `most` bytes of a text from a file, with control characters spelled out so that none reaches a
 * terminal. Returns the number of characters. */
int print_escaped(FILE *out, const char *text, size_t most);

#endif
