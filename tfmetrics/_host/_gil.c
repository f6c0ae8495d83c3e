// Sees whether another thread waits for the GIL. _gil.pyi describes the functions.
//
// Python does not tell. The kernel shows the address on which a thread sleeps, and the GIL is the
// one thing inside _PyRuntime that threads sleep on. This must be read without the GIL, since
// holding it would make the thread wait.
#include <Python.h>
#include <dlfcn.h>
#include <link.h>
#include <time.h>
#include <unistd.h>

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
  const struct timespec span = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
  struct timespec now;
  Py_BEGIN_ALLOW_THREADS
  nanosleep(&span, NULL);
  clock_gettime(CLOCK_MONOTONIC, &now);
  was_waiting = IsWaiting(file);
  Py_END_ALLOW_THREADS
  return PyFloat_FromDouble(now.tv_sec + now.tv_nsec / 1e9);
}

static PyObject* WasWaiting(PyObject* module, PyObject* unused) {
  return Py_NewRef(was_waiting < 0 ? Py_None : was_waiting ? Py_True : Py_False);
}

static PyMethodDef methods[] = {
    {"look_after", LookAfter, METH_VARARGS, NULL},
    {"was_waiting", WasWaiting, METH_NOARGS, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tfmetrics._host._gil", NULL, -1, methods};

PyMODINIT_FUNC PyInit__gil(void) {
#ifdef __GLIBC__
  Dl_info info;
  const ElfW(Sym)* symbol = NULL;
  void* address = dlsym(RTLD_DEFAULT, "_PyRuntime");
  if (address && dladdr1(address, &info, (void**)&symbol, RTLD_DL_SYMENT) && symbol) {
    runtime = (uintptr_t)address;
    runtime_size = symbol->st_size;
  }
#endif
  return PyModule_Create(&definition);
}
