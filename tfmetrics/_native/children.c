// Reads a process's children and its anonymous memory. Like schedstat.c, it keeps the GIL.
#include "native.h"
#include <dirent.h>

// Each thread has a list of the children that it has started.
static int AddChildren(PyObject* children, long process, const char* thread) {
  char path[320];
  snprintf(path, sizeof path, "/proc/%ld/task/%s/children", process, thread);
  FILE* file = fopen(path, "re");
  int is_ok = 1;
  for (long pid; file && is_ok && fscanf(file, "%ld", &pid) == 1;) {
    PyObject* child = PyLong_FromLong(pid);
    is_ok = child && PyList_Append(children, child) == 0;
    Py_XDECREF(child);
  }
  if (file) fclose(file);
  return is_ok;
}

static PyObject* Children(PyObject* module, PyObject* argument) {
  const long process = PyLong_AsLong(argument);
  if (PyErr_Occurred()) return NULL;
  char path[64];
  snprintf(path, sizeof path, "/proc/%ld/task", process);
  PyObject* children = PyList_New(0);
  DIR* folder = opendir(path);
  for (struct dirent* entry; folder && children && (entry = readdir(folder));) {
    if (entry->d_name[0] == '.') continue;
    if (!AddChildren(children, process, entry->d_name)) Py_CLEAR(children);
  }
  if (folder) closedir(folder);
  return children;
}

static PyObject* AnonymousBytes(PyObject* module, PyObject* argument) {
  const long process = PyLong_AsLong(argument);
  if (PyErr_Occurred()) return NULL;
  char path[64];
  snprintf(path, sizeof path, "/proc/%ld/statm", process);
  FILE* file = fopen(path, "re");
  long resident = 0, of_files = 0;
  if (file && fscanf(file, "%*d %ld %ld", &resident, &of_files) != 2) resident = of_files = 0;
  if (file) fclose(file);
  return PyLong_FromLong((resident - of_files) * getpagesize());
}

PyMethodDef children_functions[] = {
    {"child_ids", Children, METH_O, NULL},
    {"anonymous_bytes", AnonymousBytes, METH_O, NULL},
    {NULL},
};
