// Borrows tracemalloc for a short time, and hands it back as soon as the program asks for it.
//
// No Python code runs in these functions, so no other thread can come between their steps.
#include "native.h"
#include <dlfcn.h>

typedef struct { void* fields[5]; } Allocator;  // PyMemAllocatorEx, which the stable ABI lacks
void PyMem_GetAllocator(int domain, Allocator*), PyMem_SetAllocator(int domain, Allocator*);
typedef struct { int initialized, tracing; } Config;  // how _Py_tracemalloc_config begins
typedef struct { PyObject_HEAD PyMethodDef* definition; } Builtin;  // how PyCFunctionObject begins

enum { kStart, kStop, kIsTracing, kWatched, kDomains = 3 };
static const char* const names[kWatched] = {"start", "stop", "is_tracing"};
static Builtin* functions[kWatched];
static PyMethodDef *plain[kWatched], watching[kWatched];
static PyObject* tracemalloc;
static Allocator allocators[kDomains];
static Config* config;  // only on Python 3.10 and 3.11
static int is_borrowed, is_wanted;

static int Called(const char* name) {
  PyObject* result = PyObject_CallMethod(tracemalloc, name, NULL);
  const int is_true = result == Py_True;
  if (!result) PyErr_Clear();
  Py_XDECREF(result);
  return is_true;
}

// Before Python 3.12.9, stop() frees a buffer that a thread without the GIL may be about to use,
// and the process crashes. So on 3.10 and 3.11 this does all that stop() does, except for that.
static void HandBack(void) {
  if (!is_borrowed) return;
  is_borrowed = 0;
  for (int at = 0; at < kWatched; at++) functions[at]->definition = plain[at];
  Called(config ? "clear_traces" : "stop");
  if (!config) return;
  config->tracing = 0;
  for (int domain = 0; domain < kDomains; domain++) PyMem_SetAllocator(domain, allocators + domain);
}

static PyObject* GiveWay(int function, PyObject* arguments) {
  is_wanted = 1;
  HandBack();
  return PyObject_CallObject((PyObject*)functions[function], arguments);
}

static PyObject* Start(PyObject* module, PyObject* const* given, Py_ssize_t count) {
  PyObject* arguments = PyTuple_New(count);
  for (Py_ssize_t at = 0; arguments && at < count; at++) {
    PyTuple_SetItem(arguments, at, Py_NewRef(given[at]));
  }
  PyObject* result = arguments ? GiveWay(kStart, arguments) : NULL;
  Py_XDECREF(arguments);
  return result;
}
static PyObject* Stop(PyObject* module, PyObject* unused) { return GiveWay(kStop, NULL); }
static PyObject* IsTracing(PyObject* module, PyObject* unused) { return GiveWay(kIsTracing, NULL); }

static int FindFunctions(void) {
  const PyCFunction replacements[kWatched] = {(PyCFunction)(void*)Start, Stop, IsTracing};
  for (int at = 0; at < kWatched; at++) {
    if (functions[at]) continue;
    PyObject* function = PyObject_GetAttrString(tracemalloc, names[at]);
    if (!function || !Py_IS_TYPE(function, &PyCFunction_Type) ||
        PyCFunction_GetFlags(function) != (at == kStart ? METH_FASTCALL : METH_NOARGS)) {
      PyErr_Clear();
      Py_XDECREF(function);
      return 0;
    }
    functions[at] = (Builtin*)function;
    watching[at] = *(plain[at] = functions[at]->definition);
    watching[at].ml_meth = replacements[at];
  }
  return 1;
}

static PyObject* Borrow(PyObject* module, PyObject* args) {
  PyObject* given;
  int frames, is_stop_safe;
  if (!PyArg_ParseTuple(args, "Oip", &given, &frames, &is_stop_safe)) return NULL;
  if (!tracemalloc) tracemalloc = Py_NewRef(given);
  config = is_stop_safe ? NULL : dlsym(RTLD_DEFAULT, "_Py_tracemalloc_config");
  if (is_borrowed || !(is_stop_safe || config) || !FindFunctions()) Py_RETURN_FALSE;
  if (is_wanted || (is_wanted = Called("is_tracing"))) Py_RETURN_FALSE;
  for (int domain = 0; domain < kDomains; domain++) PyMem_GetAllocator(domain, allocators + domain);
  PyObject* result = PyObject_CallMethod(tracemalloc, "start", "i", frames);
  if (!result) return NULL;
  Py_DECREF(result);
  // In place, so that it also holds for a `from tracemalloc import start` that has run already.
  for (int at = 0; at < kWatched; at++) functions[at]->definition = watching + at;
  is_borrowed = 1;
  Py_RETURN_TRUE;
}

static PyObject* Return(PyObject* module, PyObject* unused) {
  HandBack();
  Py_RETURN_NONE;
}

static int AddTrace(PyObject* totals, PyObject* trace) {
  PyObject *size = PyTuple_GetItem(trace, 1), *frames = PyTuple_GetItem(trace, 2);
  if (!size || !frames) return 0;
  PyObject* earlier = PyDict_GetItem(totals, frames);
  PyObject* total = earlier ? PyNumber_Add(earlier, size) : Py_NewRef(size);
  const int is_added = total && PyDict_SetItem(totals, frames, total) == 0;
  Py_XDECREF(total);
  return is_added;
}

// There is a tuple for each allocation, and so many would start a collection in our thread.
static PyObject* Traces(PyObject* module, PyObject* unused) {
  if (!is_borrowed) return PyDict_New();
  const int was_collecting = PyGC_Disable();
  PyObject* traces = PyObject_CallMethod(tracemalloc, "_get_traces", NULL);
  PyObject* totals = traces ? PyDict_New() : NULL;
  for (Py_ssize_t at = 0; totals && at < PyList_Size(traces); at++) {
    if (!AddTrace(totals, PyList_GetItem(traces, at))) Py_CLEAR(totals);
  }
  Py_XDECREF(traces);
  if (was_collecting) PyGC_Enable();
  return totals;
}

static PyObject* IsWanted(PyObject* module, PyObject* unused) { return PyBool_FromLong(is_wanted); }

PyMethodDef tracemalloc_functions[] = {
    {"borrow_tracemalloc", Borrow, METH_VARARGS, NULL},
    {"return_tracemalloc", Return, METH_NOARGS, NULL},
    {"borrowed_traces", Traces, METH_NOARGS, NULL},
    {"program_uses_tracemalloc", IsWanted, METH_NOARGS, NULL},
    {NULL},
};
