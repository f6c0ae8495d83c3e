// Takes our descriptors away from forked children.
//
// This is in C because a server such as uWSGI forks without running Python's fork hooks.
#include "native.h"
#include <fcntl.h>

enum { kMostDescriptors = 4096 };

static volatile int descriptors[kMostDescriptors];  // 0 marks a free entry

static void ReplaceEntry(int old, int new) {
  for (int at = 0; at < kMostDescriptors; at++) {
    if (descriptors[at] == old) {
      descriptors[at] = new;
      return;
    }
  }
}

// Each becomes /dev/null, since objects in the child still hold its number.
void CloseDescriptorsInChild(void) {
  for (int at = 0; at < kMostDescriptors; at++) {
    const int descriptor = descriptors[at];
    descriptors[at] = 0;
    // Closing comes first, so that this works at the limit of open files.
    if (!descriptor || close(descriptor) != 0) continue;
    const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || null == descriptor) continue;
    dup3(null, descriptor, O_CLOEXEC);
    close(null);
  }
}

static PyObject* Register(PyObject* module, PyObject* args) {
  int descriptor;
  if (!PyArg_ParseTuple(args, "i", &descriptor)) return NULL;
  ReplaceEntry(0, descriptor);
  Py_RETURN_NONE;
}

static PyObject* Unregister(PyObject* module, PyObject* args) {
  int descriptor;
  if (!PyArg_ParseTuple(args, "i", &descriptor)) return NULL;
  ReplaceEntry(descriptor, 0);
  Py_RETURN_NONE;
}

PyMethodDef atfork_functions[] = {
    {"close_in_children", Register, METH_VARARGS, NULL},
    {"forget_descriptor", Unregister, METH_VARARGS, NULL},
    {NULL},
};
