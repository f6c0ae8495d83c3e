// What measuring a request needs from C.
#include "native.h"
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

// Steals `token`. An exception of `leave` is a signal handler's, and replaces the outcome.
PyObject* Leave(PyObject* leave, PyObject* token, PyObject* result) {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyObject* done = PyObject_CallFunctionObjArgs(leave, token, NULL);
  Py_DECREF(token);
  if (done) {
    Py_DECREF(done);
    PyErr_Restore(type, exception, traceback);
    return result;
  }
  Py_XDECREF(type);
  Py_XDECREF(exception);
  Py_XDECREF(traceback);
  Py_XDECREF(result);
  return NULL;
}

static PyObject* CallBetween(PyObject* module, PyObject* args, PyObject* kwargs) {
  if (PyTuple_Size(args) < 3) return PyErr_Format(PyExc_TypeError, "expected three functions");
  PyObject* rest = PyTuple_GetSlice(args, 3, PyTuple_Size(args));
  PyObject* token = rest ? PyObject_CallNoArgs(PyTuple_GetItem(args, 0)) : NULL;
  PyObject* result = NULL;
  if (token) {
    result = PyObject_Call(PyTuple_GetItem(args, 2), rest, kwargs);
    result = Leave(PyTuple_GetItem(args, 1), token, result);
  }
  Py_XDECREF(rest);
  return result;
}

// The kernel counts this in ticks, so a wait of one tick cannot be told from none.
static PyObject* SecondsSinceReceived(PyObject* module, PyObject* argument) {
  const int descriptor = (int)PyLong_AsLong(argument);
  if (PyErr_Occurred()) return NULL;
  struct tcp_info info = {0};
  struct timespec tick;
  socklen_t size = sizeof info;
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size)) Py_RETURN_NONE;
  clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  const int is_sure = info.tcpi_last_data_recv > 1.5 * tick.tv_nsec / 1e6;
  return PyFloat_FromDouble(is_sure ? info.tcpi_last_data_recv / 1e3 : 0);
}

// New reference, or NULL without an exception.
static PyObject* Attribute(PyObject* owner, const char* name) {
  PyObject* value = owner ? PyObject_GetAttrString(owner, name) : NULL;
  PyErr_Clear();
  return value;
}

static PyObject* Positions(PyObject* coroutine, PyObject* coroutine_type) {
  PyObject* running = Attribute(coroutine, "cr_running");
  Py_XDECREF(running);
  if (running == Py_True) Py_RETURN_NONE;
  PyObject* positions = PyList_New(0);
  Py_INCREF(coroutine);
  while (positions && coroutine && (PyObject*)Py_TYPE(coroutine) == coroutine_type) {
    PyObject* frame = Attribute(coroutine, "cr_frame");
    PyObject *code = Attribute(frame, "f_code"), *offset = Attribute(frame, "f_lasti");
    PyObject* position = code && offset ? PyTuple_Pack(2, code, offset) : NULL;
    if (position) PyList_Insert(positions, 0, position);
    PyObject* awaited = Attribute(coroutine, "cr_await");
    Py_XDECREF(position);
    Py_XDECREF(offset);
    Py_XDECREF(code);
    Py_XDECREF(frame);
    Py_DECREF(coroutine);
    coroutine = awaited;
  }
  Py_XDECREF(coroutine);
  return positions;
}

// No Python code runs in here, so our thread never holds the last reference to a coroutine.
static PyObject* AwaitedAt(PyObject* module, PyObject* args) {
  PyObject *holder, *coroutine_type;
  if (!PyArg_ParseTuple(args, "OO", &holder, &coroutine_type)) return NULL;
  const int was_collecting = PyGC_Disable();
  PyObject* coroutine = Attribute(holder, "coroutine");
  const int is_known = coroutine && (PyObject*)Py_TYPE(coroutine) == coroutine_type;
  PyObject* positions = is_known ? Positions(coroutine, coroutine_type) : PyList_New(0);
  Py_XDECREF(coroutine);
  if (was_collecting) PyGC_Enable();
  return positions;
}

PyMethodDef request_functions[] = {
    {"call_between", (PyCFunction)CallBetween, METH_VARARGS | METH_KEYWORDS, NULL},
    {"seconds_since_received", SecondsSinceReceived, METH_O, NULL},
    {"awaited_at", AwaitedAt, METH_VARARGS, NULL},
    {NULL},
};
