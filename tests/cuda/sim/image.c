/* Reading the segments and the symbol table of the file that holds the simulator. */
#include "tests/cuda/sim/image.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/cuda/sim/grid.h"
#include "tests/cuda/sim/state.h"

/* The one name under which kernels declare their dynamic shared memory. */
_Alignas(256) _Thread_local unsigned char wki_dynamic_shared[SIM_SHARED_BYTES];

typedef struct {
    sim_image image;
    const char *path;
} search;

/* All that the file maps before its first writable segment is code and constants. */
static int read_segments(struct dl_phdr_info *file, size_t size, void *user) {
    (void)size;
    static const char a_constant = 0;
    sim_image image = {.constants = UINTPTR_MAX};
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
        uintptr_t start = file->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_TLS) {
            image.block_bytes = segment->p_memsz;
        } else if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W)) {
            image.constants = start < image.constants ? start : image.constants;
            image.constants_end = start + segment->p_memsz;
        }
    }
    *(search *)user = (search){image, file->dlpi_name[0] ? file->dlpi_name : "/proc/self/exe"};
    return (uintptr_t)&a_constant >= image.constants && (uintptr_t)&a_constant < image.constants_end;
}

static void read_symbols(sim_image *image, const ElfW(Sym) * symbols, size_t count, const char *names) {
    for (const ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++) {
        const char *name = names + symbol->st_name;
        sim_variable variable = {symbol->st_value, symbol->st_size};
        if (ELF64_ST_TYPE(symbol->st_info) != STT_TLS) {
            continue;
        }
        if (strcmp(name, "wki_dynamic_shared") == 0) {
            image->variables[0] = variable;
        } else if (strncmp(name, "_ZZ", 3) == 0) { /* declared inside a C++ function */
            image->variables = sim_grow(image->variables, image->count, sizeof variable);
            image->variables[image->count++] = variable;
        }
    }
}

sim_image sim_read_image(void) {
    search found = {.path = ""};
    dl_iterate_phdr(read_segments, &found);
    sim_image image = found.image;
    image.variables = sim_new(sizeof(sim_variable));
    image.count = 1;

    struct stat status;
    int descriptor = open(found.path, O_RDONLY | O_CLOEXEC);
    char *file = descriptor < 0 || fstat(descriptor, &status) != 0
                     ? MAP_FAILED
                     : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (file == MAP_FAILED) {
        sim_fault("cannot read %s", found.path);
    }
    const ElfW(Ehdr) *header = (const void *)file;
    const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
    for (const ElfW(Shdr) *section = sections; section < sections + header->e_shnum; section++) {
        if (section->sh_type == SHT_SYMTAB) {
            read_symbols(&image, (const void *)(file + section->sh_offset), section->sh_size / sizeof(ElfW(Sym)),
                         file + sections[section->sh_link].sh_offset);
        }
    }
    munmap(file, (size_t)status.st_size);
    close(descriptor);
    if (image.variables[0].bytes == 0) {
        sim_fault("%s has been stripped of its symbol table", found.path);
    }
    return image;
}

char *sim_shared_block(const sim_image *image) {
    char *volatile dynamic = (char *)wki_dynamic_shared; /* the result lies outside this array */
    return dynamic - image->variables[0].offset;
}
