// Learns what the interpreter is about to exit with.
//
// No hook of Python's tells of a SystemExit, and at exit a failed job looks like any other. But to
// get the status, the interpreter reads the exception's `code`, with no frame left on the stack.
#include "native.h"

static PyObject* plain_code;  // the descriptor that ours stands in for
static PyObject* exit_code;
static int may_have_missed;

static PyObject* GetCode(PyObject* error, void* unused) {
  PyObject* code = PyObject_CallMethod(plain_code, "__get__", "(O)", error);
  if (code && !exit_code && !PyEval_GetFrame()) exit_code = Py_NewRef(code);
  return code;
}

static int SetCode(PyObject* error, PyObject* code, void* unused) {
  const descrsetfunc set = PyType_GetSlot(Py_TYPE(plain_code), Py_tp_descr_set);
  return set(plain_code, error, code);
}

static PyGetSetDef code_definition = {"exit_code", GetCode, SetCode, "exception code", NULL};

static PyObject* SetDescriptor(PyObject* attributes, PyObject* descriptor) {
  const int result = PyDict_SetItemString(attributes, "code", descriptor);
  PyType_ClearCache();
  return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject* WatchCode(PyObject* module, PyObject* attributes) {
  static PyObject* ours;  // never freed, since the interpreter's caches do not count references
  if (!plain_code && !(plain_code = PyMapping_GetItemString(attributes, "code"))) return NULL;
  if (!ours) ours = PyDescr_NewGetSet((PyTypeObject*)PyExc_SystemExit, &code_definition);
  return ours ? SetDescriptor(attributes, ours) : NULL;
}

// Before Python 3.12, sys.exit makes an exception object only if a handler needs one, and so the
// interpreter may never read a `code`. This sys.exit always makes one, as later versions do.
typedef PyObject* (*FastFunction)(PyObject*, PyObject* const*, Py_ssize_t);
typedef struct {
  PyObject_HEAD
  PyMethodDef* definition;
} BuiltinFunction;  // how PyCFunctionObject begins in 3.10 and 3.11

static BuiltinFunction* patched_exit;
static PyMethodDef *plain_definition, exit_definition;

static PyObject* Exit(PyObject* sys, PyObject* const* arguments, Py_ssize_t count) {
  ((FastFunction)(void*)plain_definition->ml_meth)(sys, arguments, count);  // it always raises
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  if (value && PyTuple_Check(value)) {
    may_have_missed = 1;  // as an object, sys.exit((0,)) would give another status
  } else {
    PyErr_NormalizeException(&type, &value, &traceback);
  }
  PyErr_Restore(type, value, traceback);
  return NULL;
}

// In place, so that it also holds for a `from sys import exit` that has run already.
static PyObject* WatchExit(PyObject* module, PyObject* function) {
  if (patched_exit) Py_RETURN_NONE;
  const int is_builtin = Py_IS_TYPE(function, &PyCFunction_Type);
  if (!is_builtin || PyCFunction_GetFlags(function) != METH_FASTCALL ||
      strcmp(((BuiltinFunction*)function)->definition->ml_name, "exit") != 0) {
    may_have_missed = 1;  // the program has replaced it
    Py_RETURN_NONE;
  }
  patched_exit = (BuiltinFunction*)Py_NewRef(function);
  plain_definition = patched_exit->definition;
  exit_definition = *plain_definition;
  exit_definition.ml_meth = (PyCFunction)(void*)Exit;
  patched_exit->definition = &exit_definition;
  Py_RETURN_NONE;
}

static PyObject* Unwatch(PyObject* module, PyObject* attributes) {
  if (patched_exit) patched_exit->definition = plain_definition;
  Py_CLEAR(patched_exit);
  return plain_code ? SetDescriptor(attributes, plain_code) : Py_NewRef(Py_None);
}

static PyObject* Code(PyObject* module, PyObject* unused) {
  if (exit_code) return Py_NewRef(exit_code);
  return Py_NewRef(may_have_missed ? Py_Ellipsis : Py_None);
}

// Stands in for os._exit or signal.raise_signal. The original is called even if the callback raises.
static PyObject* CallBoth(PyObject* holder, PyObject* arguments, PyObject* keywords) {
  PyObject* attributes = PyModule_GetDict(holder);
  PyObject *type, *value, *traceback;
  Py_XDECREF(PyObject_Call(PyDict_GetItemString(attributes, "callback"), arguments, keywords));
  PyErr_Fetch(&type, &value, &traceback);
  PyObject* result = PyObject_Call(PyDict_GetItemString(attributes, "original"), arguments, keywords);
  if (result && type) {
    Py_DECREF(result);
    PyErr_Restore(type, value, traceback);
    return NULL;
  }
  Py_XDECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
  return result;
}

static PyMethodDef stand_ins[] = {
    {"_exit", (PyCFunction)(void*)CallBoth, METH_VARARGS | METH_KEYWORDS, NULL},
    {"raise_signal", (PyCFunction)(void*)CallBoth, METH_VARARGS | METH_KEYWORDS, NULL},
};

// Its `self` is a module, so that it is shown and pickled like the original.
static PyObject* CallFirst(PyObject* module, PyObject* arguments) {
  PyObject *module_name, *name, *original, *callback;
  if (!PyArg_ParseTuple(arguments, "UUOO", &module_name, &name, &original, &callback)) return NULL;
  PyObject *holder = PyModule_NewObject(module_name), *function = NULL;
  if (holder && PyObject_SetAttrString(holder, "original", original) == 0 &&
      PyObject_SetAttrString(holder, "callback", callback) == 0) {
    const int index = PyUnicode_CompareWithASCIIString(name, stand_ins[0].ml_name) != 0;
    function = PyCFunction_NewEx(&stand_ins[index], holder, module_name);
  }
  Py_XDECREF(holder);
  return function;
}

PyMethodDef exit_code_functions[] = {
    {"call_first", CallFirst, METH_VARARGS, NULL},
    {"patch_exit_code", WatchCode, METH_O, NULL},
    {"patch_sys_exit", WatchExit, METH_O, NULL},
    {"unpatch_exit", Unwatch, METH_O, NULL},
    {"exit_code", Code, METH_NOARGS, NULL},
    {NULL},
};
