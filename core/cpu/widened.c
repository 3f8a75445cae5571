/* Float32 copies of a kernel's bfloat16 arrays. */
#include "core/cpu/widened.h"

#include "core/runtime/allocator.h"

static void convert(const wki_array *to, const wki_array *from) {
    wki_cpu_map(WKI_FORMULA_COPY, 0, &(wki_map_job){.out = *to, .in = {*from}, .compute = WK_F32}, 1);
}

wk_status wki_run_widened(wk_status (*kernel)(const void *args), void *args, wki_array *const arrays[WKI_MAX_WIDENED]) {
    wki_array written = *arrays[0];
    void *copies[WKI_MAX_WIDENED] = {0};
    wk_status status = WK_OK;
    for (int i = 0; i < WKI_MAX_WIDENED; i++) {
        if (!arrays[i] || !wki_array_present(arrays[i]) || arrays[i]->dtype != WK_BF16) {
            continue;
        }
        wki_array narrow = *arrays[i];
        arrays[i]->data = copies[i] = wki_alloc_array((size_t)wki_array_numel(&narrow), sizeof(float));
        arrays[i]->dtype = WK_F32;
        if (!copies[i]) {
            status = WK_ERROR_MEMORY;
            break;
        }
        if (i > 0) {
            convert(arrays[i], &narrow);
        }
    }
    status = status ? status : kernel(args);
    if (!status && copies[0]) {
        convert(&written, arrays[0]);
    }
    for (int i = 0; i < WKI_MAX_WIDENED; i++) {
        wki_free(copies[i]);
    }
    return status;
}
