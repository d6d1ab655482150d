#include "core/device.h"

#include <string.h>

#include "core/error.h"

const wk_backend *wk_backends[WK_DEVICE_TYPE_COUNT];
const char *const wk_device_type_names[WK_DEVICE_TYPE_COUNT] = {
    [WK_CPU] = "cpu", [WK_META] = "meta", [WK_CUDA] = "cuda"};

static bool parse_index(const char *digits, int *index) {
  size_t length = strspn(digits, "0123456789");
  if (length == 0 || length > 2 || digits[length]) return false;
  *index = length == 1 ? digits[0] - '0' : 10 * (digits[0] - '0') + digits[1] - '0';
  return *index < WK_MAX_DEVICES;
}

bool wk_device_parse(const char *text, wk_device *device) {
  size_t length = strcspn(text, ":");
  for (int type = 0; type < WK_DEVICE_TYPE_COUNT; type++) {
    const char *name = wk_device_type_names[type];
    int index = -1;
    if (strlen(name) != length || strncmp(text, name, length) != 0) continue;
    if (text[length] && !parse_index(text + length + 1, &index)) break;
    if (type != WK_CUDA && index > 0) break;
    *device = (wk_device){(int8_t)type, (int8_t)(type == WK_CUDA ? index : -1)};
    return true;
  }
  return wk_fail(WK_DEVICE_ERROR,
                 "Unknown device \"%.64s\"" WK_HINT
                 "a device is \"cpu\", \"meta\", \"cuda\", or \"cuda:0\" to \"cuda:%d\"",
                 text, WK_MAX_DEVICES - 1);
}

const char *wk_device_text(wk_device device) {
  const char *name = wk_device_type_names[device.type];
  return device.index < 0 ? name : wk_text("%s:%d", name, device.index);
}

bool wk_device_resolve(wk_device *device) {
  const wk_backend *backend = wk_backends[device->type];
  return !backend || !backend->resolve || backend->resolve(device);
}
