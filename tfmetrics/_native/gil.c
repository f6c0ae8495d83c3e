// Sees whether another thread waits for the GIL.
//
// Python does not tell. The kernel shows the address on which a thread sleeps, and the GIL is the
// one thing inside _PyRuntime that threads sleep on. This must be read without the GIL, since
// holding it would make the thread wait.
#include "native.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>

static uintptr_t runtime;
static size_t runtime_size;

enum State { kUnknown, kRunning, kWaitingForGil, kAsleep };
static _Thread_local enum State latest_state;

static enum State StateOf(int file) {
  char text[64] = "";  // "running", or the number of a system call and its arguments
  unsigned long long address;
  if (!runtime_size || pread(file, text, sizeof text - 1, 0) <= 0) return kUnknown;
  if (sscanf(text, "%*d %llx", &address) != 1) return kRunning;
  return address - runtime < runtime_size ? kWaitingForGil : kAsleep;
}

static PyObject* LookAfter(PyObject* module, PyObject* args) {
  double seconds;
  int file;
  if (!PyArg_ParseTuple(args, "di", &seconds, &file)) return NULL;
  double woken;
  Py_BEGIN_ALLOW_THREADS
  woken = SleepFor(seconds);
  latest_state = StateOf(file);
  Py_END_ALLOW_THREADS
  return PyFloat_FromDouble(woken);
}

static PyObject* WasWaiting(PyObject* module, PyObject* unused) {
  if (latest_state == kUnknown) Py_RETURN_NONE;
  return PyBool_FromLong(latest_state == kWaitingForGil);
}

// This one keeps the GIL, so a thread that was running Python is now waiting for it.
static PyObject* ThreadState(PyObject* module, PyObject* argument) {
  const long thread = PyLong_AsLong(argument);
  if (PyErr_Occurred()) return NULL;
  char path[64];
  snprintf(path, sizeof path, "/proc/self/task/%ld/syscall", thread);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const enum State state = StateOf(file);
  if (file >= 0) close(file);
  return PyUnicode_FromString((const char*[]){"unknown", "running", "gil", "asleep"}[state]);
}

PyMethodDef gil_functions[] = {
    {"check_gil_after", LookAfter, METH_VARARGS, NULL},
    {"was_waiting_for_gil", WasWaiting, METH_NOARGS, NULL},
    {"thread_state", ThreadState, METH_O, NULL},
    {NULL},
};

int InitGil(void) {
#ifdef __GLIBC__
  Dl_info info;
  const ElfW(Sym)* symbol = NULL;
  void* address = dlsym(RTLD_DEFAULT, "_PyRuntime");
  if (address && dladdr1(address, &info, (void**)&symbol, RTLD_DL_SYMENT) && symbol) {
    runtime = (uintptr_t)address;
    runtime_size = symbol->st_size;
  }
#endif
  return 1;
}
