// Sees whether another thread waits for the GIL.
//
// Python does not tell. The kernel shows the address on which a thread sleeps, and the GIL is the
// one thing inside _PyRuntime that threads sleep on. This must be read without the GIL, since
// holding it would make the thread wait.
#include "native.h"
#include <dlfcn.h>
#include <link.h>

static uintptr_t runtime;
static size_t runtime_size;
static _Thread_local int was_waiting = -1;

// 1 or 0, or -1 if that is not known.
static int IsWaiting(int file) {
  char text[64] = "";  // "running", or the number of a system call and its arguments
  unsigned long long address;
  if (!runtime_size || pread(file, text, sizeof text - 1, 0) <= 0) return -1;
  return sscanf(text, "%*d %llx", &address) == 1 && address - runtime < runtime_size;
}

static PyObject* LookAfter(PyObject* module, PyObject* args) {
  double seconds;
  int file;
  if (!PyArg_ParseTuple(args, "di", &seconds, &file)) return NULL;
  double woken;
  Py_BEGIN_ALLOW_THREADS
  woken = SleepFor(seconds);
  was_waiting = IsWaiting(file);
  Py_END_ALLOW_THREADS
  return PyFloat_FromDouble(woken);
}

static PyObject* WasWaiting(PyObject* module, PyObject* unused) {
  return Py_NewRef(was_waiting < 0 ? Py_None : was_waiting ? Py_True : Py_False);
}

PyMethodDef gil_functions[] = {
    {"check_gil_after", LookAfter, METH_VARARGS, NULL},
    {"was_waiting_for_gil", WasWaiting, METH_NOARGS, NULL},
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
