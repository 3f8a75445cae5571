/* Reading a command line. Wrong usage ends the program with a message and EXIT_USAGE. */
#ifndef WICK_EXAMPLES_COMMON_ARGUMENTS_H
#define WICK_EXAMPLES_COMMON_ARGUMENTS_H

#include <wick/wick.h>

enum { EXIT_USAGE = 2 };

/* The arguments still to read, and the flag that was last matched. */
typedef struct {
    char **next;
    const char *name, *value;
} cursor;

WK_PRINTF(1, 2) _Noreturn void usage_error(const char *format, ...);
_Noreturn void refuse_argument(const cursor *c);

/* Each tells whether the next argument is that flag. The second takes "--name VALUE" or "--name=VALUE". */
bool take_switch(const cursor *c, const char *name);
bool take(cursor *c, const char *name);
bool asks_for_help(const cursor *c);

/* The value of the flag that was last taken. */
bool value_is(const cursor *c, const char *text);
uint64_t whole_number(const cursor *c, uint64_t least, uint64_t most);
int64_t count_from(const cursor *c, uint64_t least);
/* Below `limit`, which is 1 or infinity. */
double positive_number(const cursor *c, double limit);
double number_from_zero(const cursor *c, double limit);
wk_device device_value(const cursor *c);
wk_dtype precision_value(const cursor *c);

/* A file that a flag names, or NULL. */
typedef struct {
    const char *flag, *path;
} named_file;

/* The first `written` files are written, and may not be any of the others. */
void refuse_overwriting(const named_file *files, size_t count, size_t written);

/* For a file that is written only once the work is done. */
void refuse_unwritable(named_file file);

/* The last thing in main: prints any error, and returns the exit status. */
int finish_program(void);

#endif
