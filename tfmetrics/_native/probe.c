// A wrapper that makes an event for each call of a function.
//
// It is in C so that it has no frame: tracebacks and the stacklevel of warnings are as without it.
// It has no attributes of its own either, so `inspect` and AutoGraph see the function it wraps.
#include "native.h"
#include <structmember.h>

enum { kOnEntry = 1, kOnExit = 2, kGroups = 16, kSiteSlots = 251, kDeepestNesting = 3 };
enum { kEventFields = 7 };
// Reached only if our own thread has stopped. Calls then pass unseen, and memory stays bounded.
enum { kLongestQueue = 200000 };
static const double kSiteSeconds = 0.25, kLongestSiteSeconds = 2, kSiteCostShare = 0.002;

typedef struct {
  PyObject_HEAD
  PyObject *original, *event_type, *subject, *subjects, *get_subject, *on_return, *capture_site,
      *is_eager, *weak_refs;
  int group, silent_inside, emits, reads_batch_size, runs_model;
} Probe;

static PyObject *queue, *append, *shape_getters, *class_name, *method_type;
static PyObject *on_first_use, *enter_model, *leave_model;
static int enabled_groups;
static double site_due[kSiteSlots], site_cost[kSiteSlots];

// Counts instead of a stack, since greenlets end their calls in any order.
static _Thread_local struct {
  int depth[kGroups], groups, is_in_model;
} inside;

// Borrowed. By address, since hashing the program's object could run its code.
static PyObject* ByAddress(PyObject* table, void* address) {
  PyObject* key = PyLong_FromVoidPtr(address);
  PyObject* found = key ? PyDict_GetItem(table, key) : NULL;
  Py_XDECREF(key);
  PyErr_Clear();
  return found;
}

// Steals `end`. The fields are those of _types/_events.py. An event can be in no reference cycle, so
// the garbage collector need not track it.
static void Emit(Probe* self, PyObject* subject, double start, PyObject* end, PyObject* site,
                 PyObject* error, PyObject* batch_size) {
  PyObject* fields[kEventFields] = {Py_NewRef(subject),
                                    PyLong_FromUnsignedLong(PyThread_get_thread_ident()),
                                    PyFloat_FromDouble(start),
                                    end,
                                    Py_NewRef(site ? site : Py_None),
                                    Py_NewRef(error ? error : Py_None),
                                    Py_NewRef(batch_size ? batch_size : Py_None)};
  PyObject* event = PyType_GenericAlloc((PyTypeObject*)self->event_type, kEventFields);
  int is_whole = event != NULL;
  for (int at = 0; at < kEventFields; at++) {
    is_whole &= fields[at] != NULL;
    if (event) PyTuple_SetItem(event, at, fields[at]);
    else Py_XDECREF(fields[at]);
  }
  if (is_whole) {
    PyObject_GC_UnTrack(event);
    Py_XDECREF(PyObject_CallFunctionObjArgs(append, event, NULL));
  }
  Py_XDECREF(event);
  PyErr_Clear();
}

// Uses the first of the getters that returns a shape.
static PyObject* FirstDimension(PyObject* array, PyObject* getters) {
  PyObject* shape = NULL;
  for (Py_ssize_t at = 0; !shape && at < PyTuple_Size(getters); at++) {
    shape = PyObject_CallFunctionObjArgs(PyTuple_GetItem(getters, at), array, NULL);
    if (!shape) PyErr_Clear();
  }
  PyObject* size = shape && PyTuple_Size(shape) > 0 ? PyTuple_GetItem(shape, 0) : NULL;
  Py_XINCREF(size);
  Py_XDECREF(shape);
  PyErr_Clear();
  return size;
}

// The length of the first array or tensor in a nest of plain lists, tuples and dicts, or NULL.
static PyObject* BatchSize(PyObject* nest) {
  for (int depth = 0; nest && depth <= kDeepestNesting; depth++) {
    PyObject* getters = ByAddress(shape_getters, Py_TYPE(nest));
    Py_ssize_t first = 0;
    if (getters) {
      Py_INCREF(getters);  // they may be replaced while one of them waits
      PyObject* size = FirstDimension(nest, getters);
      Py_DECREF(getters);
      return size;
    } else if (PyList_CheckExact(nest)) {
      nest = PyList_Size(nest) ? PyList_GetItem(nest, 0) : NULL;
    } else if (PyTuple_CheckExact(nest)) {
      nest = PyTuple_Size(nest) ? PyTuple_GetItem(nest, 0) : NULL;
    } else if (!PyDict_CheckExact(nest) || !PyDict_Next(nest, &first, NULL, &nest)) {
      return NULL;
    }
  }
  return NULL;
}

static PyObject* BatchSizeOfCall(PyObject* args, PyObject* kwargs) {
  PyObject *size = NULL, *argument;
  for (Py_ssize_t at = 1; !size && at < PyTuple_Size(args); at++) {
    size = BatchSize(PyTuple_GetItem(args, at));
  }
  for (Py_ssize_t at = 0; !size && kwargs && PyDict_Next(kwargs, &at, NULL, &argument);) {
    size = BatchSize(argument);
  }
  return size;
}

static int IsWatched(Probe* self) {
  if (!(enabled_groups >> self->group & 1) || inside.groups & self->silent_inside) return 0;
  return !self->emits || PyObject_Size(queue) <= kLongestQueue;
}

static int IsEager(Probe* self) {
  if (self->is_eager == Py_None) return 1;
  PyObject* is_eager = PyObject_CallNoArgs(self->is_eager);
  Py_XDECREF(is_eager);
  PyErr_Clear();  // TensorFlow has no context yet, and a new one is eager
  return is_eager != Py_False;
}

// None if the call makes no event. Asking TensorFlow for its mode costs most, so it comes last.
static PyObject* Subject(Probe* self, PyObject* args, PyObject* kwargs) {
  PyObject* known = self->get_subject == Py_None ? self->subject : NULL;
  if (!known && self->subjects != Py_None && PyTuple_Size(args)) {
    known = ByAddress(self->subjects, PyTuple_GetItem(args, 0));
  }
  if (known == Py_None) return Py_NewRef(Py_None);
  Py_XINCREF(known);
  if (!IsEager(self)) {
    Py_XDECREF(known);
    return Py_NewRef(Py_None);
  }
  if (known) return known;
  return PyObject_CallFunctionObjArgs(self->get_subject, args, kwargs ? kwargs : Py_None, NULL);
}

static PyObject* CaptureSiteIfDue(Probe* self, PyObject* subject) {
  const size_t slot = (size_t)subject % kSiteSlots;
  double* due = &site_due[slot];
  const double began = self->capture_site == Py_None ? 0 : Now();
  if (began <= *due) return Py_NewRef(Py_None);
  PyObject* site = PyObject_CallNoArgs(self->capture_site);
  // The first capture of a stack costs far more than the next, so the cheaper of two counts.
  const double cost = Now() - began, affordable = Py_MIN(cost, site_cost[slot]) / kSiteCostShare;
  site_cost[slot] = cost;
  *due = began + Py_MIN(Py_MAX(affordable, kSiteSeconds), kLongestSiteSeconds);
  return site;
}

static PyObject* CallInside(Probe* self, PyObject* args, PyObject* kwargs) {
  inside.depth[self->group]++;
  inside.groups |= 1 << self->group;
  PyObject* result = PyObject_Call(self->original, args, kwargs);
  if (!--inside.depth[self->group]) inside.groups &= ~(1 << self->group);
  return result;
}

// Tells the request, if there is one, how long the model took.
static PyObject* CallModel(Probe* self, PyObject* args, PyObject* kwargs) {
  if (!self->runs_model || !enter_model || inside.is_in_model) return CallInside(self, args, kwargs);
  PyObject* token = PyObject_CallNoArgs(enter_model);
  if (!token) return NULL;
  inside.is_in_model = 1;
  PyObject* result = CallInside(self, args, kwargs);
  inside.is_in_model = 0;
  return Leave(leave_model, token, result);
}

static void EmitExit(Probe* self, PyObject* subject, double start, PyObject* args,
                     PyObject* kwargs) {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  if (self->emits & kOnEntry) {
    PyObject* error = type ? PyObject_CallFunctionObjArgs(class_name, type, NULL) : NULL;
    PyErr_Clear();
    // Only after the call, which has cached the shapes by now.
    PyObject* size = self->reads_batch_size ? BatchSizeOfCall(args, kwargs) : NULL;
    Emit(self, subject, start, PyFloat_FromDouble(Now()), NULL, error, size);
    Py_XDECREF(size);
    Py_XDECREF(error);
  } else if (!type) {
    Emit(self, subject, Now(), Py_NewRef(Py_None), NULL, NULL, NULL);
  }
  PyErr_Restore(type, exception, traceback);
}

static int ReportFirstUse(void) {
  PyObject* callback = Py_NewRef(on_first_use);  // it takes itself away
  PyObject* done = PyObject_CallNoArgs(callback);
  Py_DECREF(callback);
  Py_XDECREF(done);
  return done != NULL;
}

// A hook raises only what a signal handler has raised in it, which is the program's to get.
static PyObject* Call(Probe* self, PyObject* args, PyObject* kwargs) {
  if (on_first_use && !ReportFirstUse()) return NULL;
  if (!IsWatched(self)) return PyObject_Call(self->original, args, kwargs);
  PyObject* subject = Subject(self, args, kwargs);
  if (subject == Py_None) {
    Py_DECREF(subject);
    return PyObject_Call(self->original, args, kwargs);
  }
  PyObject* site = subject ? CaptureSiteIfDue(self, subject) : NULL;
  PyObject* result = NULL;
  if (site) {
    const double start = Now();
    if (self->emits & kOnEntry) Emit(self, subject, start, Py_NewRef(Py_None), site, NULL, NULL);
    result = CallModel(self, args, kwargs);
    if (self->emits & kOnExit) EmitExit(self, subject, start, args, kwargs);
  }
  if (result && self->on_return != Py_None) {
    PyObject* done = PyObject_CallFunctionObjArgs(self->on_return, subject, args, result, NULL);
    if (!done) Py_CLEAR(result);
    Py_XDECREF(done);
  }
  Py_XDECREF(site);
  Py_XDECREF(subject);
  return result;
}

static PyObject* Bind(PyObject* self, PyObject* instance, PyObject* owner) {
  if (!instance || instance == Py_None) return Py_NewRef(self);
  return PyObject_CallFunctionObjArgs(method_type, self, instance, NULL);
}

static PyObject* GetAttribute(Probe* self, PyObject* name) {
  const int is_own = !PyUnicode_CompareWithASCIIString(name, "__reduce_ex__");
  return is_own ? PyObject_GenericGetAttr((PyObject*)self, name)
                : PyObject_GetAttr(self->original, name);
}

static int SetAttribute(Probe* self, PyObject* name, PyObject* value) {
  return PyObject_SetAttr(self->original, name, value);
}

static PyObject* Represent(Probe* self) { return PyObject_Repr(self->original); }

// A probe is pickled and copied by its name, like a function.
static PyObject* Reduce(Probe* self, PyObject* protocol) {
  return PyObject_GetAttrString(self->original, "__qualname__");
}

static PyObject* New(PyTypeObject* type, PyObject* args, PyObject* kwargs) {
  static char* names[] = {"original", "event_type", "subject", "subjects", "get_subject",
                          "on_return", "capture_site", "is_eager", "group", "silent_inside",
                          "emits", "reads_batch_size", "runs_model", NULL};
  Probe given;
  if (!PyArg_ParseTupleAndKeywords(
          args, kwargs, "OOOOOOOOiiipp", names, &given.original, &given.event_type, &given.subject,
          &given.subjects, &given.get_subject, &given.on_return, &given.capture_site,
          &given.is_eager, &given.group, &given.silent_inside, &given.emits,
          &given.reads_batch_size, &given.runs_model)) {
    return NULL;
  }
  if (!queue || given.group < 0 || given.group >= kGroups) {
    return PyErr_Format(PyExc_ValueError, "connect_probes() comes first, and groups go up to %d", kGroups);
  }
  Probe* self = (Probe*)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  self->original = Py_NewRef(given.original);
  self->event_type = Py_NewRef(given.event_type);
  self->subject = Py_NewRef(given.subject);
  self->subjects = Py_NewRef(given.subjects);
  self->get_subject = Py_NewRef(given.get_subject);
  self->on_return = Py_NewRef(given.on_return);
  self->capture_site = Py_NewRef(given.capture_site);
  self->is_eager = Py_NewRef(given.is_eager);
  self->group = given.group;
  self->silent_inside = given.silent_inside;
  self->emits = given.emits;
  self->reads_batch_size = given.reads_batch_size;
  self->runs_model = given.runs_model;
  return Py_NewRef((PyObject*)self);  // never freed: the program may keep it for any time
}

static PyObject* Connect(PyObject* module, PyObject* args) {
  if (!PyArg_ParseTuple(args, "OO!OO", &queue, &PyDict_Type, &shape_getters, &class_name,
                        &method_type)) {
    return queue = NULL;
  }
  Py_INCREF(args);  // keeps them alive
  append = PyObject_GetAttrString(queue, "append");
  return append ? Py_NewRef(Py_None) : (queue = NULL);
}

static PyObject* Enable(PyObject* module, PyObject* args) {
  int groups, is_on;
  if (!PyArg_ParseTuple(args, "ip", &groups, &is_on)) return NULL;
  enabled_groups = is_on ? enabled_groups | groups : enabled_groups & ~groups;
  Py_RETURN_NONE;
}

static PyObject* OnFirstUse(PyObject* module, PyObject* callback) {
  PyObject* replaced = on_first_use;
  on_first_use = callback == Py_None ? NULL : Py_NewRef(callback);
  Py_XDECREF(replaced);
  Py_RETURN_NONE;
}

static PyObject* AroundModel(PyObject* module, PyObject* args) {
  if (!PyArg_ParseTuple(args, "OO", &enter_model, &leave_model)) return enter_model = NULL;
  Py_INCREF(args);  // keeps them alive
  Py_RETURN_NONE;
}

static PyObject* MayEmit(PyObject* module, PyObject* argument) {
  const long groups = PyLong_AsLong(argument);
  if (PyErr_Occurred()) return NULL;
  if (IsOurThread()) Py_RETURN_FALSE;
  if (on_first_use && !ReportFirstUse()) return NULL;
  return PyBool_FromLong(enabled_groups & groups && PyObject_Size(queue) <= kLongestQueue);
}

// A child has no thread to empty the queue. Group 0 only takes notes, and makes no events.
void StopProbesInChild(void) {
  enabled_groups &= 1;
  on_first_use = NULL;
}

static PyObject* OpenGroups(PyObject* module, PyObject* unused) {
  return PyLong_FromLong(inside.groups);
}

static PyMethodDef probe_methods[] = {{"__reduce_ex__", (PyCFunction)Reduce, METH_O, NULL}, {NULL}};
static PyMemberDef probe_members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Probe, weak_refs), READONLY, NULL}, {NULL}};
static PyType_Slot probe_slots[] = {
    {Py_tp_new, New},
    {Py_tp_call, Call},
    {Py_tp_descr_get, Bind},
    {Py_tp_getattro, GetAttribute},
    {Py_tp_setattro, SetAttribute},
    {Py_tp_repr, Represent},
    {Py_tp_methods, probe_methods},
    {Py_tp_members, probe_members},
    {0, NULL},
};
static PyType_Spec probe_spec = {"tfmetrics._native.Probe", sizeof(Probe), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_METHOD_DESCRIPTOR, probe_slots};

PyMethodDef probe_functions[] = {
    {"connect_probes", Connect, METH_VARARGS, NULL},
    {"enable_groups", Enable, METH_VARARGS, NULL},
    {"on_first_use", OnFirstUse, METH_O, NULL},
    {"around_model", AroundModel, METH_VARARGS, NULL},
    {"may_emit", MayEmit, METH_O, NULL},
    {"open_groups", OpenGroups, METH_NOARGS, NULL},
    {NULL},
};

int InitProbe(PyObject* module) {
  PyObject* type = PyType_FromSpec(&probe_spec);
  return type && PyModule_AddObject(module, "Probe", type) == 0;
}
