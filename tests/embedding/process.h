/* The settings that a process shares with every library in it. */
#ifndef WICK_TESTS_EMBEDDING_PROCESS_H
#define WICK_TESTS_EMBEDDING_PROCESS_H

/* A line for each, as the calling thread sees it. The caller frees the text. */
char *describe_process(void);

/* The first line of `after` that is not as in `before`, cut off at its end; or NULL. */
const char *first_change(const char *before, char *after);

#endif
