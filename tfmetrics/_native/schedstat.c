// Reads what the scheduler knows of this process's threads.
//
// These functions keep the GIL. Python would release it for each of hundreds of threads, and take it
// back from the program each time. It also keeps the program from forking or closing descriptors.
#include "native.h"
#include <dirent.h>
#include <fcntl.h>

static PyObject* Threads(PyObject* module, PyObject* unused) {
  DIR* folder = opendir("/proc/self/task");
  if (!folder) return PyErr_SetFromErrno(PyExc_OSError);
  PyObject* threads = PyList_New(0);
  for (struct dirent* entry; threads && (entry = readdir(folder));) {
    if (entry->d_name[0] == '.') continue;
    PyObject* thread = PyLong_FromLong(atol(entry->d_name));
    if (!thread || PyList_Append(threads, thread) < 0) Py_CLEAR(threads);
    Py_XDECREF(thread);
  }
  closedir(folder);
  return threads;
}

static PyObject* Waited(PyObject* module, PyObject* argument) {
  const long thread = PyLong_AsLong(argument);
  if (PyErr_Occurred()) return NULL;
  char path[64], text[128] = "";
  snprintf(path, sizeof path, "/proc/self/task/%ld/schedstat", thread);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) Py_RETURN_NONE;
  const ssize_t length = read(file, text, sizeof text - 1);
  close(file);
  unsigned long long waited, turns;
  // A kernel that keeps no such statistics gives zeros.
  if (length <= 0 || sscanf(text, "%*u %llu %llu", &waited, &turns) != 2 || !turns) Py_RETURN_NONE;
  return PyLong_FromUnsignedLongLong(waited);
}

PyMethodDef schedstat_functions[] = {
    {"thread_ids", Threads, METH_NOARGS, NULL},
    {"core_wait_ns", Waited, METH_O, NULL},
    {NULL},
};
