/* A Vulkan driver that is REAL_DRIVER until `lose_device` is called, and then reports the loss of
   the device as a GPU's driver does. A new device works again. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void *(*Finder)(void *, const char *);
typedef int (*Call)(void *, void *, void *, void *, void *);
enum { DEVICE_LOST = -4 };
static volatile int is_lost;
static Finder real_in_device;

void lose_device(void) { is_lost = 1; }

static void *real(const char *name) { return dlsym(dlopen(getenv("REAL_DRIVER"), RTLD_NOW), name); }

#define FAILING(name)                                                \
    static Call real_##name;                                         \
    static int my_##name(void *a, void *b, void *c, void *d, void *e) { \
        return is_lost ? DEVICE_LOST : real_##name(a, b, c, d, e);   \
    }
#define EACH(do_) \
    do_(vkQueueSubmit) do_(vkGetFenceStatus) do_(vkWaitForFences) \
    do_(vkGetSemaphoreCounterValue) do_(vkGetSemaphoreCounterValueKHR) \
    do_(vkWaitSemaphores) do_(vkWaitSemaphoresKHR)
EACH(FAILING)

static Call real_vkCreateDevice;
static int my_vkCreateDevice(void *a, void *b, void *c, void *d, void *e) {
    is_lost = 0;
    return real_vkCreateDevice(a, b, c, d, e);
}

static void *in_device(void *device, const char *name);

static void *replaced(const char *name, void *found) {
#define REPLACE(function) \
    if (found && !strcmp(name, #function)) return real_##function = found, my_##function;
    EACH(REPLACE)
    REPLACE(vkCreateDevice)
    if (found && !strcmp(name, "vkGetDeviceProcAddr")) return real_in_device = found, in_device;
    return found;
}

static void *in_device(void *device, const char *name) {
    return replaced(name, real_in_device(device, name));
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    return replaced(name, ((Finder)real("vk_icdGetInstanceProcAddr"))(instance, name));
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    return ((int (*)(uint32_t *))real("vk_icdNegotiateLoaderICDInterfaceVersion"))(version);
}
