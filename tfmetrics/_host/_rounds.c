// Runs a Python function again and again, each time in a new thread that first waits.
// _rounds.pyi describes the functions.
//
// glibc gives a thread one of its few malloc arenas at the thread's first malloc or free, and
// takes it back when the thread ends. Python's own threads get one as they start. These get none
// until their wait is over, so the host's threads find the arenas that they would find without us.

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

typedef struct {
  PyObject* function;
  PyObject* wait;  // what the function last returned, which keeps the next two alive
  PyThread_type_lock bell;
  struct pollfd* polled;
  Py_ssize_t polled_bytes;
  double seconds;
} Rounds;

// Held while a thread enters Python. Before 3.12, a child that is forked just then can hang.
static PyThread_type_lock gate;
static int is_exiting;  // a thread that entered Python after its exit would crash the process

static void* Run(void* rounds);

static int StartThread(Rounds* rounds) {
  pthread_t thread;
  int error = pthread_create(&thread, NULL, Run, rounds);
  if (!error) pthread_detach(thread);
  return error;
}

static void WaitAsTold(Rounds* rounds) {
  if (rounds->bell) {
    PyThread_acquire_lock_timed(rounds->bell, (PY_TIMEOUT_T)(rounds->seconds * 1e6), 0);
  } else {
    const int milliseconds = rounds->seconds * 1e3 + 0.999;  // rounded up; negative for no limit
    poll(rounds->polled, rounds->polled_bytes / sizeof(struct pollfd), milliseconds);
  }
}

// Returns whether there is to be another round. If not, it frees `rounds`.
static int CallOnce(Rounds* rounds) {
  Py_XDECREF(rounds->wait);
  PyObject* bell;
  PyObject* wait = rounds->wait = PyObject_CallNoArgs(rounds->function);
  if (wait && wait != Py_None &&
      PyArg_ParseTuple(wait, "dOy#", &rounds->seconds, &bell, &rounds->polled,
                       &rounds->polled_bytes)) {
    rounds->bell = bell == Py_None ? NULL : PyCapsule_GetPointer(bell, NULL);
    if (!PyErr_Occurred()) return 1;
  }
  if (PyErr_Occurred()) PyErr_WriteUnraisable(rounds->function);
  Py_XDECREF(wait);
  Py_DECREF(rounds->function);
  free(rounds);
  return 0;
}

// Under these, a thread that uses TLS or a lock gets an event loop, with descriptors of its own.
static int HasGreenThreads(void) {
  PyObject* modules = PyImport_GetModuleDict();
  return PyDict_GetItemString(modules, "gevent") || PyDict_GetItemString(modules, "eventlet");
}

// With the GIL before and after, and the thread's state kept meanwhile.
static void WaitInPython(Rounds* rounds) {
  Py_BEGIN_ALLOW_THREADS
  WaitAsTold(rounds);
  PyThread_acquire_lock(gate, WAIT_LOCK);
  if (is_exiting || !Py_IsInitialized()) {
    PyThread_release_lock(gate);
    for (;;) pause();
  }
  Py_END_ALLOW_THREADS
  PyThread_release_lock(gate);
}

PyAPI_FUNC(void) PyThreadState_DeleteCurrent(void);  // in the stable ABI, but not in its headers

// As Python's own threads end. Before 3.12.4, PyGILState_Release crashes if it frees a thread-local
// value whose destructor takes the GIL: https://github.com/python/cpython/issues/119585
static void LeavePython(void) {
  PyThreadState_Clear(PyThreadState_Get());
  PyThreadState_DeleteCurrent();
}

static void* Run(void* rounds) {
  int goes_on;
  do {
    WaitAsTold(rounds);
    PyThread_acquire_lock(gate, WAIT_LOCK);
    if (is_exiting || !Py_IsInitialized()) {
      PyThread_release_lock(gate);
      break;
    }
    PyGILState_Ensure();
    PyThread_release_lock(gate);
    while ((goes_on = CallOnce(rounds)) && HasGreenThreads()) WaitInPython(rounds);
    LeavePython();
  } while (goes_on && StartThread(rounds) != 0);  // at the limit of threads, this one goes on
  return NULL;
}

static PyObject* Start(PyObject* module, PyObject* function) {
  Rounds* rounds = calloc(1, sizeof(Rounds));
  if (!rounds) return PyErr_NoMemory();
  rounds->function = Py_NewRef(function);
  if (StartThread(rounds) == 0) Py_RETURN_NONE;
  Py_DECREF(function);
  free(rounds);
  return PyErr_Format(PyExc_RuntimeError, "can't start new thread");
}

static void FreeBell(PyObject* bell) { PyThread_free_lock(PyCapsule_GetPointer(bell, NULL)); }

static PyObject* NewBell(PyObject* module, PyObject* unused) {
  PyThread_type_lock lock = PyThread_allocate_lock();
  if (!lock) return PyErr_NoMemory();
  PyThread_acquire_lock(lock, WAIT_LOCK);
  return PyCapsule_New(lock, NULL, FreeBell);
}

static PyObject* Ring(PyObject* module, PyObject* bell) {
  PyThread_type_lock lock = PyCapsule_GetPointer(bell, NULL);
  if (!lock) return NULL;
  PyThread_acquire_lock(lock, NOWAIT_LOCK);  // takes back a ring that nobody has heard yet
  PyThread_release_lock(lock);
  Py_RETURN_NONE;
}

static PyObject* CloseGate(PyObject* module, PyObject* unused) {
  Py_BEGIN_ALLOW_THREADS  // its holder waits for the GIL
  PyThread_acquire_lock(gate, WAIT_LOCK);
  Py_END_ALLOW_THREADS
  Py_RETURN_NONE;
}

static PyObject* OpenGate(PyObject* module, PyObject* unused) {
  PyThread_release_lock(gate);
  Py_RETURN_NONE;
}

static PyObject* EndAll(PyObject* module, PyObject* unused) {
  Py_DECREF(CloseGate(module, NULL));
  is_exiting = 1;
  return OpenGate(module, NULL);
}

static PyMethodDef methods[] = {
    {"start", Start, METH_O, NULL},
    {"new_bell", NewBell, METH_NOARGS, NULL},
    {"ring", Ring, METH_O, NULL},
    {"close_gate", CloseGate, METH_NOARGS, NULL},
    {"open_gate", OpenGate, METH_NOARGS, NULL},
    {"end_all", EndAll, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tfmetrics._host._rounds", NULL, -1, methods};

PyMODINIT_FUNC PyInit__rounds(void) {
  if (!gate && !(gate = PyThread_allocate_lock())) return PyErr_NoMemory();
  return PyModule_Create(&definition);
}
