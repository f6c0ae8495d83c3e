// Notes where each eager tensor is made, for the option trace_memory.
//
// TensorFlow clears any exception of this callback, so in Python it would swallow a Ctrl-C.
#include "native.h"

enum { kMostTensors = 200000, kDeepest = 64 };

PyObject* WalkFrames(PyObject* frame, Py_ssize_t deepest);

// Reading the size of a tensor that an asynchronous executor has not finished could block for ever.
static int IsSynchronous(PyObject* get_executor, PyObject* is_async, PyObject* delete_executor) {
  PyObject* executor = PyObject_CallNoArgs(get_executor);
  if (!executor) return 0;
  PyObject* answer = PyObject_CallFunctionObjArgs(is_async, executor, NULL);
  const int is_synchronous = answer == Py_False;
  PyErr_Clear();
  Py_XDECREF(answer);
  Py_XDECREF(PyObject_CallFunctionObjArgs(delete_executor, executor, NULL));
  Py_DECREF(executor);
  return is_synchronous;
}

// Equal stacks share one list, or the notes would take more memory than small tensors do.
static PyObject* SharedStack(PyObject* stacks, PyObject* frame) {
  PyObject* stack = WalkFrames(frame, kDeepest);
  if (!stack) return NULL;
  uintptr_t words[kDeepest][2];
  const Py_ssize_t depth = PyList_Size(stack);
  for (Py_ssize_t at = 0; at < depth; at++) {
    words[at][0] = (uintptr_t)PyTuple_GetItem(PyList_GetItem(stack, at), 0);
    words[at][1] = PyLong_AsLong(PyTuple_GetItem(PyList_GetItem(stack, at), 1));
  }
  PyObject* key = PyBytes_FromStringAndSize((char*)words, depth * sizeof words[0]);
  PyObject* shared = key ? PyDict_GetItem(stacks, key) : NULL;
  if (key && !shared && PyDict_SetItem(stacks, key, stack) == 0) shared = stack;
  Py_XINCREF(shared);
  Py_XDECREF(key);
  Py_DECREF(stack);
  return shared;
}

static PyObject* NoteTensor(PyObject* module, PyObject* args) {
  PyObject *notes, *stacks, *get_executor, *is_async, *delete_executor, *tensor;
  if (!PyArg_ParseTuple(args, "O!O!(OOO)O", &PyDict_Type, &notes, &PyDict_Type, &stacks,
                        &get_executor, &is_async, &delete_executor, &tensor)) {
    return NULL;
  }
  const int is_wanted = PyDict_Size(notes) + PyDict_Size(stacks) < kMostTensors &&
                        IsSynchronous(get_executor, is_async, delete_executor);
  PyErr_Clear();
  const int was_collecting = PyGC_Disable();
  PyObject* frame = is_wanted ? (PyObject*)PyEval_GetFrame() : NULL;
  PyObject* stack = frame ? SharedStack(stacks, frame) : NULL;
  PyObject* note = stack ? Py_BuildValue("NO", PyWeakref_NewRef(tensor, NULL), stack) : NULL;
  // The key is the address, so a new tensor replaces the note of one that was freed there.
  PyObject* key = note ? PyLong_FromVoidPtr(tensor) : NULL;
  if (key) PyDict_SetItem(notes, key, note);
  PyErr_Clear();
  Py_XDECREF(key);
  Py_XDECREF(note);
  Py_XDECREF(stack);
  if (was_collecting) PyGC_Enable();
  Py_RETURN_NONE;
}

PyMethodDef tensor_functions[] = {
    {"note_tensor", NoteTensor, METH_VARARGS, NULL},
    {NULL},
};
