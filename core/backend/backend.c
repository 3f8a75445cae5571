/* From a device to its table of kernels. */
#include "core/backend/plugin.h"

const wki_backend *wki_backend_for(wk_device device) {
    if (device.type == WK_DEVICE_CPU && device.index == 0) {
        return wki_cpu_backend();
    }
    if (device.type == WK_DEVICE_CUDA) {
        const wki_plugin *plugin = wki_plugin_for(device.index);
        return plugin ? plugin->backend : NULL;
    }
    wki_fail(WK_ERROR_DEVICE, "there is no device of type %d and index %d", (int)device.type, device.index);
    return NULL;
}
