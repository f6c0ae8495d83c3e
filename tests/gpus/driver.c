// Stands in for libnvidia-ml.so.1 and libcuda.so.1, under the real nvidia-ml-py.
//
// The state is in the folder $GPU_STATE: the file "1.utilization" has that figure of NVML's device
// 1. Where there is no file, the device does not support it. Device 2 is a MIG instance.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long u64;
enum { kUninitialized = 1, kNotSupported = 3, kNotFound = 6, kNotLoaded = 9, kTimeout = 10 };
enum { kLost = 15, kMig = 2, kCudaUninitialized = 3 };

static pid_t nvml_pid, cuda_pid;  // a forked child has to begin again
static int has_context[3];

static const char* Path(long device, const char* name) {
  static __thread char path[4096];
  snprintf(path, sizeof path, "%s/%ld.%s", getenv("GPU_STATE"), device, name);
  return path;
}

static int Has(long device, const char* name) { return !access(Path(device, name), F_OK); }
static void Note(const char* name) { fclose(fopen(Path(0, name), "a")); }

// A handle is its device's number plus 1.
static int Get(long handle, const char* name, u64* value) {
  if (nvml_pid != getpid()) return kUninitialized;
  for (; Has(0, "hangs"); usleep(10000)) Note("is_hanging");
  if (Has(handle - 1, "lost")) return kLost;
  FILE* file = fopen(Path(handle - 1, name), "r");
  if (!file) return kNotSupported;
  const int is_read = fscanf(file, "%llu", value) == 1;
  fclose(file);
  return is_read ? 0 : kNotSupported;
}

static int Get32(long handle, const char* name, unsigned* value) {
  u64 wide = 0;
  const int error = Get(handle, name, &wide);
  *value = wide;
  return error;
}

int nvmlInitWithFlags(unsigned flags) {
  Note("nvmlInit");
  if (Has(0, "unloaded")) return kNotLoaded;
  nvml_pid = getpid();
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 2, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* handle) { return *handle = index + 1, 0; }

int nvmlDeviceGetName(long handle, char* name, unsigned size) {
  return strcpy(name, Has(0, "garbled") ? "\xf8\x95" : "Stand-in"), 0;
}

int nvmlDeviceGetUUID(long handle, char* uuid, unsigned size) {
  const char* kind = handle - 1 == kMig ? "MIG" : "GPU";
  snprintf(uuid, size, "%s-a%ld000000-0000-0000-0000-000000000000", kind, handle - 1);
  return 0;
}

int nvmlDeviceGetHandleByUUID(const char* wanted, long* handle) {
  char uuid[96];
  if (nvml_pid != getpid()) return kUninitialized;
  for (*handle = 1; *handle <= 3; ++*handle) {
    nvmlDeviceGetUUID(*handle, uuid, sizeof uuid);
    if (!strcmp(uuid, wanted)) return 0;
  }
  return kNotFound;
}

int nvmlDeviceGetMemoryInfo_v2(long handle, u64* memory) {
  const int error = Get(handle, "total", &memory[1]);
  return error ? error : Get(handle, "used", &memory[4]);
}

int nvmlDeviceGetUtilizationRates(long h, unsigned* out) { return Get32(h, "utilization", out); }
int nvmlDeviceGetPowerUsage(long h, unsigned* out) { return Get32(h, "milliwatts", out); }
int nvmlDeviceGetTotalEnergyConsumption(long h, u64* out) { return Get(h, "millijoules", out); }
int nvmlDeviceGetTemperature(long h, int sensor, unsigned* out) { return Get32(h, "celsius", out); }
int nvmlDeviceGetCurrentClocksThrottleReasons(long h, u64* out) { return Get(h, "reasons", out); }
int nvmlDeviceGetClockInfo(long h, int clock, unsigned* out) { return Get32(h, "clock", out); }
int nvmlDeviceGetMaxClockInfo(long h, int clock, unsigned* out) { return Get32(h, "highest", out); }
int nvmlDeviceGetEnforcedPowerLimit(long h, unsigned* out) { return Get32(h, "limit", out); }
int nvmlDeviceGetPowerManagementDefaultLimit(long h, unsigned* out) { return Get32(h, "usual", out); }

int nvmlDeviceGetTotalEccErrors(long handle, int is_uncorrected, int counter, u64* count) {
  return Get(handle, is_uncorrected ? "uncorrected" : "corrected", count);
}

int nvmlEventSetCreate(long** set) { return *set = calloc(1, sizeof(long)), 0; }

int nvmlDeviceRegisterEvents(long handle, u64 types, long* set) {
  *set = handle;
  return handle - 1 == kMig ? kNotSupported : 0;
}

int nvmlEventSetWait_v2(long* set, u64* event, unsigned milliseconds) {
  if (Get(*set, "xid", &event[2])) return kTimeout;
  return unlink(Path(*set - 1, "xid"));
}

// CUDA's devices are the digits of $CUDA_ORDER. Those that are in use have been retained.
int cuInit(unsigned flags) { return Note("cuInit"), cuda_pid = getpid(), 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = getenv("CUDA_ORDER")[ordinal] - '0', 0; }
int cuDevicePrimaryCtxRetain(void** context, int device) { return has_context[device] = 1, 0; }

int cuDeviceGetCount(int* count) {
  *count = strlen(getenv("CUDA_ORDER"));
  return cuda_pid == getpid() ? 0 : kCudaUninitialized;
}

int cuDeviceGetUuid_v2(unsigned char* uuid, int device) {
  memset(uuid, 0, 16);
  uuid[0] = 0xa0 + device;
  return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* is_active) {
  return *is_active = has_context[device], 0;
}

// The load of scripts/check_gpu.py.
int cuCtxSetCurrent() { return 0; }
int cuCtxSynchronize() { return usleep(10000); }
int cuMemAlloc_v2() { return 0; }
int cuModuleLoadData() { return 0; }
int cuModuleGetFunction() { return 0; }
int cuLaunchKernel() { return 0; }
