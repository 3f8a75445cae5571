/* wick-selftest: the op table on a device of the user's choice, and on a GPU contracts, collectives and scenarios. */
#include <dlfcn.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <wick/device.h>

#include "tests/core/ops/checks.h"
#include "tools/selftest/collectives.h"
#include "tools/selftest/contracts.h"
#include "tools/selftest/scenarios.h"

enum { EXIT_USAGE = 2, FAILURES_SHOWN = 3 /* of one test: the rest mostly say the same */ };

static const char usage[] =
    "Usage: wick-selftest [OPTION...] [NAME...]\n"
    "Checks every op of this build of Wick on this machine: values and gradients in every dtype,\n"
    "any strides, in-place and out forms, repeatability and refusals. On a GPU the CPU is the\n"
    "reference, \"contracts\" check what Wick assumes of CUDA, cuBLAS and NCCL, and \"collectives\"\n"
    "run on all of the machine's GPUs, up to 8. A test is one check of one op, or one of those.\n"
    "Three groups need a real GPU, and run only if they are named: \"models\" trains whole models,\n"
    "\"sizes\" takes tensors of over 2^31 elements, which needs 32 GiB, and \"device\" fills the card.\n"
    "\n"
    "  NAME             only this op (cumsum), this family (reductions) or this group (contracts)\n"
    "  --device NAME    cpu (the default), cuda or cuda:N\n"
    "  --check TEXT     only the checks whose names hold TEXT\n"
    "  --part I/N       only every Nth op, from the Ith on, for running N of these at once\n"
    "  --list           prints the names of the families, ops and checks\n"
    "  --verbose        names each test before it runs\n"
    "  --help, --version\n"
    "\n"
    "The last line is \"N passed, N failed\". Exits with 0 if all passed, 1 if not or if the\n"
    "device cannot be used, and 2 on wrong usage.\n";

typedef struct {
    wk_device device;
    const char *check;
    bool list, verbose;
    char **names;
    int name_count, part, parts;
    size_t passed, failed;
} selftest;

static const struct {
    const char *name;
    const scenario *list;
} scenario_groups[] = {{"models", model_scenarios}, {"sizes", size_scenarios}, {"device", device_scenarios}};
enum { SCENARIO_GROUPS = sizeof scenario_groups / sizeof scenario_groups[0] };

static int wrong_usage(const char *problem, const char *word) {
    fprintf(stderr, "wick-selftest: %s '%s'\nTry 'wick-selftest --help'.\n", problem, word);
    return EXIT_USAGE;
}

/* A family is a file of rows. Valid until the next call. */
static const char *family_of(const op_row *row) {
    static char name[64];
    snprintf(name, sizeof name, "%s", basename(row->file));
    name[strcspn(name, ".")] = '\0';
    return name;
}

static bool has_name(const op_row *row, const char *name) {
    return strcmp(name, row->name) == 0 || strcmp(name, family_of(row)) == 0;
}

static bool is_chosen(const selftest *s, const op_row *row) {
    bool chosen = s->name_count == 0;
    for (int i = 0; i < s->name_count; i++) {
        chosen |= has_name(row, s->names[i]);
    }
    return chosen;
}

static bool is_named(const selftest *s, const char *group) {
    bool named = false;
    for (int i = 0; i < s->name_count; i++) {
        named |= strcmp(s->names[i], group) == 0;
    }
    return named && s->device.type == WK_DEVICE_CUDA;
}

/* Of "contracts" and "collectives". They are no checks of ops, so after --check they run only if they are named. */
static bool is_group_chosen(const selftest *s, const char *group) {
    bool by_default = s->name_count == 0 && !s->check[0] && s->device.type == WK_DEVICE_CUDA;
    return (by_default || is_named(s, group)) && s->part == 1;
}

/* The checks that suit the device, in turn; NULL after the last. */
static const op_check *check_at(const selftest *s, int index) {
    bool on_cpu = s->device.type == WK_DEVICE_CPU;
    for (int i = on_cpu ? 0 : -OP_DEVICE_CHECK_COUNT; i < OP_CHECK_COUNT; i++) {
        const op_check *check = i < 0 ? &op_device_checks[i + OP_DEVICE_CHECK_COUNT] : &op_checks[i];
        bool suits = check->scope >= (on_cpu ? CHECK_CPU : CHECK_ANY_DEVICE);
        if (suits && strstr(check->name, s->check) && index-- == 0) {
            return check;
        }
    }
    return NULL;
}

static void list(const selftest *s) {
    const char *file = "";
    for (const op_row *row = op_rows(); row; row = row->next) {
        if (strcmp(file, row->file) != 0) {
            printf("%s%s:", file[0] ? "\n" : "", family_of(row));
        }
        file = row->file;
        printf(" %s", row->name);
    }
    printf("\n\nChecks on %s:\n", wk_device_name(s->device));
    for (int i = 0; check_at(s, i); i++) {
        printf("  %s\n", check_at(s, i)->name);
    }
}

static void run_row(selftest *s, const op_row *row) {
    for (int i = 0; check_at(s, i); i++) {
        const op_check *check = check_at(s, i);
        if (s->verbose) {
            printf("%s: %s\n", row->name, check->name);
        }
        op_run run = {.device = s->device, .log = stdout, .log_limit = FAILURES_SHOWN};
        op_run_check(&run, check, row);
        if (run.failures > 0) {
            printf("FAILED %s: %s (%zu times)\n", row->name, check->name, run.failures);
        }
        s->failed += run.failures > 0;
        s->passed += run.failures == 0 && run.trials > 0;
    }
}

/* The contracts lie beside the plug-in, under its name: libwick_cuda_contracts.so for libwick_cuda.so. */
static contract_runner *load_contracts(void) {
    const char *plugin = getenv("WICK_CUDA_PLUGIN");
    char path[PATH_MAX];
    if (plugin && strlen(plugin) > strlen(".so")) {
        snprintf(path, sizeof path, "%.*s_contracts.so", (int)(strlen(plugin) - strlen(".so")), plugin);
    } else {
        char library[PATH_MAX] = "";
        Dl_info info = {0};
        if (dladdr(wk_library_version(), &info) && realpath(info.dli_fname, library)) {
            *strrchr(library, '/') = '\0';
        }
        snprintf(path, sizeof path, "%.4000s/libwick_cuda_contracts.so", library);
    }
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL), *symbol = module ? dlsym(module, CONTRACT_RUNNER) : NULL;
    contract_runner *runner = NULL;
    memcpy(&runner, &symbol, sizeof runner);
    return runner;
}

static void run_contracts(selftest *s) {
    contract_runner *run = load_contracts();
    if (!run) {
        printf("FAILED contracts: %s\n", dlerror());
        s->failed++;
        return;
    }
    contract_outcome outcome;
    for (int i = 0; (outcome = run(i, s->device.index)).name; i++) {
        if (outcome.verdict == CONTRACT_BROKEN) {
            printf("FAILED contracts: %s: %s\n", outcome.name, outcome.detail);
        } else if (s->verbose) {
            printf("contracts: %s%s\n", outcome.name, outcome.verdict == CONTRACT_HOLDS ? "" : " (does not apply)");
        }
        s->failed += outcome.verdict == CONTRACT_BROKEN;
        s->passed += outcome.verdict == CONTRACT_HOLDS;
    }
}

static void run_scenarios(selftest *s, const char *group, const scenario *list) {
    for (int place = 0; list->name; list++) {
        if (!strstr(list->name, s->check) || place++ % s->parts != s->part - 1) {
            continue;
        }
        printf("%s: %s\n", group, list->name);
        wk_scope scope = wk_scope_begin();
        bool passes = list->passes(s->device, list->details) && !wk_error();
        if (!passes) {
            printf("FAILED %s: %s: %s\n", group, list->name, wk_error() ? wk_error_message() : "a wrong result");
        }
        ++*(passes ? &s->passed : &s->failed);
        wk_error_clear();
        wk_scope_end(scope, NULL);
        wk_memory_empty_cache(s->device);
    }
}

static bool has_scenario(const selftest *s) {
    bool has = false;
    for (int i = 0; i < SCENARIO_GROUPS; i++) {
        for (const scenario *each = scenario_groups[i].list; each->name; each++) {
            has |= is_named(s, scenario_groups[i].name) && strstr(each->name, s->check);
        }
    }
    return has;
}

static int run_all(selftest *s) {
    bool on_cpu = s->device.type == WK_DEVICE_CPU;
    const char *hardware = on_cpu ? wk_cpu_isa() : wk_cuda_get_device_name(s->device.index);
    if (wk_device_synchronize(s->device) != WK_OK) {
        const char *call_end = strstr(wk_error_message(), "(): ");
        fprintf(stderr, "wick-selftest: %s\n", call_end ? call_end + strlen("(): ") : wk_error_message());
        return EXIT_FAILURE;
    }
    printf("Wick %s on %s (%s)\n", wk_library_version(), wk_device_name(s->device), hardware);
    if (is_group_chosen(s, "contracts")) {
        run_contracts(s);
    }
    int place = 0;
    for (const op_row *row = op_rows(); row; row = row->next) {
        if (is_chosen(s, row) && place++ % s->parts == s->part - 1) {
            run_row(s, row);
        }
    }
    if (is_group_chosen(s, "collectives")) {
        run_collectives(s->verbose, &s->passed, &s->failed);
    }
    for (int i = 0; i < SCENARIO_GROUPS; i++) {
        if (is_named(s, scenario_groups[i].name)) {
            run_scenarios(s, scenario_groups[i].name, scenario_groups[i].list);
        }
    }
    if (s->passed + s->failed == 0) {
        fputs("wick-selftest: none of the chosen tests applies\n", stderr);
    }
    printf("%zu passed, %zu failed\n", s->passed, s->failed);
    return s->failed == 0 && s->passed > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool is_known(const char *name) {
    const op_row *row = op_rows();
    while (row && !has_name(row, name)) {
        row = row->next;
    }
    bool known = row || strcmp(name, "contracts") == 0 || strcmp(name, "collectives") == 0;
    for (int i = 0; i < SCENARIO_GROUPS; i++) {
        known |= strcmp(name, scenario_groups[i].name) == 0;
    }
    return known;
}

static bool parse_part(const char *text, selftest *s) {
    char *end = NULL;
    long part = strtol(text, &end, 10), parts = *end == '/' ? strtol(end + 1, &end, 10) : 0;
    s->part = (int)part;
    s->parts = (int)parts;
    return !*end && part >= 1 && part <= parts && parts <= INT_MAX;
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'}, {"check", required_argument, NULL, 'c'},
        {"part", required_argument, NULL, 'p'},   {"list", no_argument, NULL, 'l'},
        {"verbose", no_argument, NULL, 'v'},      {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},      {0}};
    selftest s = {.device = WK_CPU, .check = "", .part = 1, .parts = 1};
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 3 && strcmp(argv[1], RANK_OPTION) == 0) {
        return run_as_rank(argv[2]);
    }
    setenv("WICK_FIXED_THREADS", "1", 0); /* or a busy machine would run the check of threads on one */
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'd':
            if (wk_device_parse(optarg, &s.device) != WK_OK) {
                return wrong_usage("--device takes cpu, cuda or cuda:N, not", optarg);
            }
            break;
        case 'c':
            s.check = optarg;
            break;
        case 'p':
            if (!parse_part(optarg, &s)) {
                return wrong_usage("--part takes I/N, with I from 1 to N, not", optarg);
            }
            break;
        case 'l':
            s.list = true;
            break;
        case 'v':
            s.verbose = true;
            break;
        case 'h':
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        case 'V':
            printf("wick-selftest %s\n", wk_library_version());
            return EXIT_SUCCESS;
        default:
            return wrong_usage(option == ':' ? "no value after" : "unknown option", argv[optind - 1]);
        }
    }
    s.names = argv + optind;
    s.name_count = argc - optind;
    for (int i = 0; i < s.name_count; i++) {
        if (!is_known(s.names[i])) {
            return wrong_usage("--list shows no op or family named", s.names[i]);
        }
    }
    if (!check_at(&s, 0) && !has_scenario(&s)) {
        return wrong_usage("--list shows no check on this device whose name holds", s.check);
    }
    if (s.list) {
        list(&s);
        return EXIT_SUCCESS;
    }
    return run_all(&s);
}
