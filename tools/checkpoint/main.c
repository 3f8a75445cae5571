/* wick-checkpoint: its command line. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

enum { EXIT_USAGE = 2, MIB_SHIFT = 20 };

static const char usage[] = "Usage: wick-checkpoint COMMAND [OPTION...] FILE...\n"
                            "Looks into HDF5 and safetensors checkpoints.\n"
                            "\n"
                            "  list FILE            each entry's name and type, and its shape or value\n"
                            "  verify FILE          reads every value and checks it against its checksum\n"
                            "  diff FILE FILE       the entries whose type, shape or bits differ\n"
                            "  convert FILE FILE    writes the first as the second: safetensors if its name\n"
                            "                       ends in .safetensors, and HDF5 otherwise\n"
                            "\n"
                            "  --prefix TEXT        takes only the entries whose names start with TEXT\n"
                            "  --rename TEXT        replaces that start by TEXT\n"
                            "  --format NAME        has convert write hdf5 or safetensors, whatever the name\n"
                            "  --memory-limit MIB   the most that a file can have allocated\n"
                            "                       (256 MiB plus four times its size)\n"
                            "  --help, --version\n"
                            "\n"
                            "A run's weights, for PyTorch:\n"
                            "  wick-checkpoint convert --prefix model/ --rename '' run.h5 model.safetensors\n"
                            "\n"
                            "Exits with 0 on success, 1 on an error or a difference, and 2 on wrong usage.\n";

static const struct {
    const char *name;
    int file_count;
    bool (*run)(const request *asked);
} commands[] = {
    {"list", 1, list_command},
    {"verify", 1, verify_command},
    {"diff", 2, diff_command},
    {"convert", 2, convert_command},
};

static int wrong_usage(const char *problem, const char *word) {
    fprintf(stderr, "wick-checkpoint: %s '%s'\nTry 'wick-checkpoint --help'.\n", problem, word);
    return EXIT_USAGE;
}

static bool parse_limit(const char *text, size_t *bytes) {
    char *end = NULL;
    long long mib = strtoll(text, &end, 10);
    *bytes = (size_t)mib << MIB_SHIFT;
    return !*end && mib > 0 && (unsigned long long)mib <= SIZE_MAX >> MIB_SHIFT;
}

static int finish(bool succeeded) {
    bool printed = fflush(stdout) == 0 && !ferror(stdout);
    if (wk_error()) {
        /* The name of the library's call means nothing here. */
        const char *call_end = strstr(wk_error_message(), "(): ");
        fputs("wick-checkpoint: ", stderr);
        print_escaped(stderr, call_end ? call_end + strlen("(): ") : wk_error_message(), SIZE_MAX);
        fputc('\n', stderr);
    } else if (!printed) {
        fprintf(stderr, "wick-checkpoint: cannot write the output: %s\n", strerror(errno));
    }
    return succeeded && printed ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(request *asked, int word_count, char **words) {
    if (word_count == 0) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++) {
        if (strcmp(words[0], commands[i].name) != 0) {
            continue;
        }
        if (word_count != 1 + commands[i].file_count) {
            return wrong_usage(commands[i].file_count == 1 ? "one file must follow" : "two files must follow",
                               words[0]);
        }
        if (asked->save.format != WK_FORMAT_AUTO && commands[i].run != convert_command) {
            return wrong_usage("--format has no meaning for", words[0]);
        }
        asked->files[0] = words[1];
        asked->files[1] = words[word_count - 1];
        return finish(commands[i].run(asked));
    }
    return wrong_usage("unknown command", words[0]);
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"prefix", required_argument, NULL, 'p'},
        {"rename", required_argument, NULL, 'r'},
        {"format", required_argument, NULL, 'f'},
        {"memory-limit", required_argument, NULL, 'm'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {NULL, 0, NULL, 0},
    };
    request asked = {.load = WK_LOAD_DEFAULTS, .save = WK_SAVE_DEFAULTS};
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'p':
            asked.load.prefix = optarg;
            break;
        case 'r':
            asked.load.rename = optarg;
            break;
        case 'f':
            if (strcmp(optarg, "hdf5") != 0 && strcmp(optarg, "safetensors") != 0) {
                return wrong_usage("--format takes hdf5 or safetensors, not", optarg);
            }
            asked.save.format = strcmp(optarg, "hdf5") == 0 ? WK_FORMAT_HDF5 : WK_FORMAT_SAFETENSORS;
            break;
        case 'm':
            if (!parse_limit(optarg, &asked.load.memory_limit)) {
                return wrong_usage("--memory-limit takes a positive whole number of MiB, not", optarg);
            }
            break;
        case 'h':
            fputs(usage, stdout);
            return finish(true);
        case 'v':
            printf("wick-checkpoint %s\n", wk_library_version());
            return finish(true);
        case ':':
            return wrong_usage("a value must follow", argv[optind - 1]);
        default:
            return wrong_usage("unknown option", optopt ? (char[]){'-', (char)optopt, '\0'} : argv[optind - 1]);
        }
    }
    return run(&asked, argc - optind, argv + optind);
}
