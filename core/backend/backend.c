/* From a device to its table of kernels. */
#include "core/backend/backend.h"

#include "core/runtime/error.h"

const wki_backend *wki_backend_for(wk_device device) {
    if (device.type == WK_DEVICE_CPU && device.index == 0) {
        return wki_cpu_backend();
    }
    if (device.type == WK_DEVICE_CUDA) {
        wki_fail(WK_ERROR_DEVICE, "there is no device cuda:%d: this build of Wick has no CUDA back end", device.index);
    } else {
        wki_fail(WK_ERROR_DEVICE, "there is no device of type %d and index %d", (int)device.type, device.index);
    }
    return NULL;
}
