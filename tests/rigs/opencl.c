// An OpenCL driver whose GPUs can be listed, and no more. It answers with what opencl.py wrote: the file
// FOLDER/INDEX/QUERY for a device, and FOLDER/platform/QUERY for the platform.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = -30, MOST_DEVICES = 8 };

typedef struct {
    void **calls;  // the loader finds the driver's functions here
    char name[16];
} Object;

static void *calls[256];
static Object platform = {calls, "platform"}, devices[MOST_DEVICES];

static int info(Object *object, uint32_t query, size_t room, void *value, size_t *size)
{
    char path[4096], answer[1024];
    snprintf(path, sizeof path, "%s/%s/%x", getenv("RIG_OPENCL"), object->name, query);
    FILE *file = fopen(path, "rb");
    if (!file)
        return INVALID_VALUE;
    size_t length = fread(answer, 1, sizeof answer, file);
    fclose(file);
    if (query == 0x1031) {  // CL_DEVICE_PLATFORM
        Object *own = &platform;
        memcpy(answer, &own, length = sizeof own);
    }
    if (value && room < length)
        return INVALID_VALUE;
    if (value)
        memcpy(value, answer, length);
    if (size)
        *size = length;
    return 0;
}

static int list_devices(Object *platform, uint64_t type, uint32_t room, Object **found, uint32_t *count)
{
    uint32_t index = 0;
    for (; index < MOST_DEVICES; index++) {
        devices[index].calls = calls;
        sprintf(devices[index].name, "%u", index);
        if (info(&devices[index], 0x1000, 0, NULL, NULL))
            break;
        if (index < room)
            found[index] = &devices[index];
    }
    if (count)
        *count = index;
    return 0;
}

static int list_platforms(uint32_t room, Object **found, uint32_t *count)
{
    calls[1] = calls[3] = info;
    calls[2] = list_devices;
    if (room)
        *found = &platform;
    if (count)
        *count = 1;
    return 0;
}

void *clGetExtensionFunctionAddress(const char *name)
{
    if (!strcmp(name, "clIcdGetPlatformIDsKHR"))
        return list_platforms;
    return strcmp(name, "clGetPlatformInfo") ? NULL : info;
}
