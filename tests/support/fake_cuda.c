/* A stand-in for libcuda.so.1. It computes nothing, and leaves the marks of its work in the files of fake_nvml.c.
 *
 * It reads these of $FAKE_NVML/INDEX/: cuda_bus (bits), copy_rate (bytes a second), and if they exist
 * listed_pid (the pid under which the process is listed; 0 is not at all), no_compiler and no_memory.
 * While a card works, each of its files busy_KEY replaces KEY.
 */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long u64;
enum { OK = 0, INVALID = 1, NO_MEMORY = 2, NO_DEVICE = 100, NO_CONTEXT = 201, NO_COMPILER = 221, TEXT = 4096 };
static const u64 BASE = 0x7f0000000000, CONTEXT_SIZE = 300 << 20;

struct card { int index, is_busy, is_receiving; u64 used, held, size, written; unsigned word; double clock; };
static struct card cards[16];
static __thread struct card *current;

static const char *path_of(char *path, int index, const char *key) {
    if (index < 0) snprintf(path, TEXT, "%s/%s", getenv("FAKE_NVML"), key);
    else snprintf(path, TEXT, "%s/%d/%s", getenv("FAKE_NVML"), index, key);
    return path;
}

static long long get(int index, const char *key, long long absent) {
    char path[TEXT];
    FILE *file = fopen(path_of(path, index, key), "r");
    if (file) fscanf(file, "%lli", &absent), fclose(file);
    return absent;
}

static void put(const char *key, const char *format, u64 first, u64 second) {
    char draft[TEXT], path[TEXT];
    FILE *file = fopen(path_of(draft, current->index, "cuda_draft"), "w");
    fprintf(file, format, first, second), fclose(file);
    rename(draft, path_of(path, current->index, key));
}

static void hold(u64 bytes) {
    u64 pid = get(current->index, "listed_pid", getpid());
    current->held += bytes;
    put("memory_used", "%llu", current->used + current->held, 0);
    if (pid) put("processes", "%llu %llu", pid, current->held);
}

static void become_busy(void) {
    char path[TEXT];
    DIR *folder = opendir(path_of(path, current->index, ""));
    for (struct dirent *entry; (entry = readdir(folder));)
        if (!strncmp(entry->d_name, "busy_", 5)) put(entry->d_name + 5, "%llu", get(current->index, entry->d_name, 0), 0);
    closedir(folder);
    put("shares", "%llu %llu", get(current->index, "listed_pid", getpid()), get(current->index, "utilization", 0));
    current->is_busy = 1;
}

static int is_allocated(u64 at, u64 bytes) { return current && at >= BASE && at + bytes <= BASE + current->size; }

/* Time passes on the card's own clock, so that a busy machine cannot change the measured rate. */
static int copy(u64 target, u64 source, u64 bytes) {
    if (!is_allocated(target, bytes) || !is_allocated(source, bytes)) return INVALID;
    if (!current->is_busy) become_busy();
    current->written = target + bytes;
    current->clock += 2.0 * bytes / get(current->index, "copy_rate", 1);
    return OK;
}

int cuInit(unsigned flags) { return get(-1, "count", 0) ? OK : NO_DEVICE; }
int cuGetErrorName(int code, const char **name) {
    return *name = code == NO_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL, *name ? OK : INVALID;
}
int cuDeviceGetCount(int *count) { return *count = get(-1, "count", 0), OK; }
/* CUDA's order is not NVML's. */
int cuDeviceGet(int *device, int number) { return *device = get(-1, "count", 0) - 1 - number, OK; }
int cuDeviceGetUuid(char *uuid, int device) { return memset(uuid, device, 16), OK; }
int cuDeviceGetPCIBusId(char *id, int size, int device) { return snprintf(id, size, "0000:%02X:00.0", device + 1), OK; }
int cuDeviceGetAttribute(int *value, int which, int device) {
    return *value = get(device, "cuda_bus", 0), which == 37 ? OK : INVALID;
}

int cuCtxCreate_v2(struct card **context, unsigned flags, int device) {
    *context = current = &cards[device];
    *current = (struct card){.index = device, .used = get(device, "memory_used", 0)};
    return hold(CONTEXT_SIZE), OK;
}
int cuCtxSetCurrent(struct card *context) { return current = context, OK; }
int cuCtxSynchronize(void) { return usleep(20000), current ? OK : NO_CONTEXT; }

int cuModuleLoadData(void **module, const char *text) {
    return *module = strdup(text), get(current->index, "no_compiler", 0) ? NO_COMPILER : OK;
}
int cuModuleGetFunction(void **function, const char *module, const char *name) {
    return (*function = strstr(module, name)) ? OK : INVALID;
}
int cuLaunchKernel(void *function, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned ty, unsigned tz,
                   unsigned shared, void *stream, u64 **arguments, void **extra) {
    return function && !extra ? copy(*arguments[1], *arguments[0], 16ULL * blocks * y * z * threads * ty * tz) : INVALID;
}

int cuMemAlloc_v2(u64 *at, size_t bytes) {
    if (get(current->index, "no_memory", 0)) return NO_MEMORY;
    return *at = BASE, hold(current->size = bytes), OK;
}
int cuMemAllocHost_v2(void **at, size_t bytes) { return *at = malloc(bytes), OK; }
int cuMemsetD32_v2(u64 at, unsigned word, size_t count) {
    return current->word = word, is_allocated(at, 4 * count) ? OK : INVALID;
}
int cuMemcpyDtoD_v2(u64 target, u64 source, size_t bytes) { return copy(target, source, bytes); }
int cuMemcpyDtoH_v2(unsigned *word, u64 at, size_t bytes) {
    return *word = at + bytes <= current->written ? current->word : 0, is_allocated(at, bytes) ? OK : INVALID;
}
int cuMemcpyHtoD_v2(u64 at, const void *source, size_t bytes) {
    if (!is_allocated(at, bytes)) return INVALID;
    if (!current->is_receiving) put("traffic_1", "%llu", 12000000, 0);
    return current->is_receiving = 1, usleep(20000), OK;
}

int cuEventCreate(double **event, unsigned flags) { return *event = malloc(sizeof **event), OK; }
int cuEventRecord(double *event, void *stream) { return *event = current->clock, OK; }
int cuEventElapsedTime(float *milliseconds, double *start, double *end) {
    return *milliseconds = 1000 * (*end - *start), OK;
}
