// Keeps the garbage collector out of our threads.
//
// Python collects in whichever thread crosses the first threshold, and runs the program's
// finalizers there. A Tk interpreter then aborts the process, and a sqlite connection raises. So the
// threshold is raised while a thread of ours works, and restored while it waits.
//
// This is in C because Python would allocate, and so could collect, between waking and raising it.
#include "native.h"
#include <poll.h>

// Finite, so that our own garbage is freed even in a program that never allocates.
enum { kRaisedThreshold = 100003, kMostThreads = 64 };
// A thread that works for longer is probably blocked, and must not hold up the program's collections.
static const double kLongestWorkSeconds = 2;

static PyObject *get_threshold, *set_threshold;
static long programs_threshold;
static struct {
  int is_taken;
  double working_until;
} slots[kMostThreads];
static _Thread_local int own_slot = -1;

static int IsAnyThreadWorking(void) {
  const double now = Now();
  for (int slot = 0; slot < kMostThreads; slot++) {
    if (slots[slot].working_until > now) return 1;
  }
  return 0;
}

// No Python code runs in here, so the program cannot set the threshold meanwhile.
static void UpdateThreshold(void) {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  const int was_enabled = PyGC_Disable();
  PyObject* thresholds = PyObject_CallNoArgs(get_threshold);
  if (thresholds) {
    const long current = PyLong_AsLong(PyTuple_GetItem(thresholds, 0));
    if (current != kRaisedThreshold) programs_threshold = current;
    const int is_low = programs_threshold > 0 && programs_threshold < kRaisedThreshold;
    const long wanted = is_low && IsAnyThreadWorking() ? kRaisedThreshold : programs_threshold;
    if (wanted != current) Py_XDECREF(PyObject_CallFunction(set_threshold, "l", wanted));
    Py_DECREF(thresholds);
  }
  if (was_enabled) PyGC_Enable();
  PyErr_Restore(type, exception, traceback);
}

static void SetWorking(int is_working) {
  if (own_slot < 0) return;
  slots[own_slot].working_until = is_working ? Now() + kLongestWorkSeconds : 0;
  UpdateThreshold();
}

static PyObject* Run(PyObject* module, PyObject* function) {
  for (int slot = 0; slot < kMostThreads && own_slot < 0; slot++) {
    if (!slots[slot].is_taken) slots[own_slot = slot].is_taken = 1;
  }
  SetWorking(1);
  PyObject* result = PyObject_CallNoArgs(function);
  SetWorking(0);
  if (own_slot >= 0) slots[own_slot].is_taken = 0;
  own_slot = -1;
  return result;
}

static PyObject* Wait(PyObject* module, PyObject* args) {
  PyObject* arguments = PyTuple_GetSlice(args, 1, PyTuple_Size(args));
  PyObject* function = arguments ? PyTuple_GetItem(args, 0) : NULL;
  PyObject* result = NULL;
  if (function) {
    SetWorking(0);
    result = PyObject_Call(function, arguments, NULL);
    SetWorking(1);
  }
  Py_XDECREF(arguments);
  return result;
}

static PyObject* Poll(PyObject* module, PyObject* args) {
  PyObject* pollfds;
  int milliseconds;
  if (!PyArg_ParseTuple(args, "Yi", &pollfds, &milliseconds)) return NULL;
  struct pollfd* first = (struct pollfd*)PyByteArray_AsString(pollfds);
  const size_t count = PyByteArray_Size(pollfds) / sizeof *first;
  Py_BEGIN_ALLOW_THREADS
  poll(first, count, milliseconds);  // a failure reads as no event
  Py_END_ALLOW_THREADS
  Py_RETURN_NONE;
}

static PyObject* Restore(PyObject* module, PyObject* unused) {
  if (programs_threshold) UpdateThreshold();
  Py_RETURN_NONE;
}

void ForgetThreadsInChild(void) {
  memset(slots, 0, sizeof slots);
  own_slot = -1;
}

PyMethodDef gc_guard_functions[] = {
    {"run_without_gc", Run, METH_O, NULL},
    {"wait_with_gc", Wait, METH_VARARGS, NULL},
    {"poll", Poll, METH_VARARGS, NULL},
    {"restore_gc", Restore, METH_NOARGS, NULL},
    {NULL},
};

int InitGcGuard(void) {
  PyObject* gc = PyImport_ImportModule("gc");
  get_threshold = gc ? PyObject_GetAttrString(gc, "get_threshold") : NULL;
  set_threshold = get_threshold ? PyObject_GetAttrString(gc, "set_threshold") : NULL;
  Py_XDECREF(gc);
  return set_threshold != NULL;
}

int IsOurThread(void) { return own_slot >= 0; }
