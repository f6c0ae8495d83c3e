// Samples Python stacks.
#include "native.h"

static PyObject* Sleep(PyObject* module, PyObject* argument) {
  const double seconds = PyFloat_AsDouble(argument);
  if (PyErr_Occurred()) return NULL;
  double woken;
  Py_BEGIN_ALLOW_THREADS
  woken = SleepFor(seconds);
  Py_END_ALLOW_THREADS
  return PyFloat_FromDouble(Now() - woken);
}

static PyObject *f_back, *f_lasti;

PyObject* WalkFrames(PyObject* frame, Py_ssize_t deepest) {
  PyObject* frames = PyList_New(0);
  if (!frames) return NULL;
  Py_INCREF(frame);
  while (frame && frame != Py_None && PyList_Size(frames) < deepest) {
    PyObject* position = Py_BuildValue("NN", PyFrame_GetCode((PyFrameObject*)frame),
                                       PyObject_GetAttr(frame, f_lasti));
    const int added = position && PyList_Append(frames, position) == 0;
    PyObject* caller = added ? PyObject_GetAttr(frame, f_back) : NULL;
    Py_XDECREF(position);
    Py_DECREF(frame);
    frame = caller;
  }
  if (!frame) Py_CLEAR(frames);
  Py_XDECREF(frame);
  return frames;
}

// The thread has a frame and we hold the GIL, so it is alive.
static PyObject* CpuTime(PyObject* thread) {
  clockid_t clock;
  struct timespec used = {0, 0};
  if (!pthread_getcpuclockid((pthread_t)PyLong_AsUnsignedLong(thread), &clock)) {
    clock_gettime(clock, &used);
  }
  return PyFloat_FromDouble(used.tv_sec + used.tv_nsec / 1e9);
}

// Of each thread in `only`: its stack, or with a depth of 0 its CPU time.
static PyObject* Read(PyObject* current_frames, PyObject* only, Py_ssize_t deepest) {
  PyObject* frames = PyObject_CallNoArgs(current_frames);
  PyObject* found = frames ? PyDict_New() : NULL;
  PyObject *thread, *frame;
  for (Py_ssize_t at = 0; found && PyDict_Next(frames, &at, &thread, &frame);) {
    if (only != Py_None && PySequence_Contains(only, thread) != 1) continue;
    PyObject* reading = deepest ? WalkFrames(frame, deepest) : CpuTime(thread);
    if (!reading || PyDict_SetItem(found, thread, reading) < 0) Py_CLEAR(found);
    Py_XDECREF(reading);
  }
  Py_XDECREF(frames);
  return found;
}

// No Python code runs in here, so no other thread does. None sees the collector off, no frame
// outlives its call, and no collection starts inside sys._current_frames(), which before Python
// 3.11.12 deadlocks the process.
static PyObject* ReadUncollected(PyObject* only, Py_ssize_t deepest) {
  PyObject* current_frames = PySys_GetObject("_current_frames");
  if (!current_frames) return PyErr_Format(PyExc_OSError, "sys has no _current_frames");
  const int was_collecting = PyGC_Disable();
  PyObject* found = Read(current_frames, only, deepest);
  if (was_collecting) PyGC_Enable();
  return found;
}

static PyObject* Stacks(PyObject* module, PyObject* args) {
  PyObject* only;
  Py_ssize_t deepest = PY_SSIZE_T_MAX;
  return PyArg_ParseTuple(args, "O|n", &only, &deepest) ? ReadUncollected(only, deepest) : NULL;
}

static PyObject* CpuTimes(PyObject* module, PyObject* only) { return ReadUncollected(only, 0); }

PyMethodDef sampling_functions[] = {
    {"sleep", Sleep, METH_O, NULL},
    {"stacks", Stacks, METH_VARARGS, NULL},
    {"cpu_times", CpuTimes, METH_O, NULL},
    {NULL},
};

int InitSampling(void) {
  f_back = PyUnicode_InternFromString("f_back");
  f_lasti = PyUnicode_InternFromString("f_lasti");
  return f_back && f_lasti;
}
