// Copies TensorFlow's monitoring registry into packed cells. _core.pyi describes the functions.
//
// When the interpreter exits, a daemon thread that requests the GIL is ended by unwinding its
// stack. So no destructor here touches Python, and nothing uses catch (...).
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <dlfcn.h>
#include <pthread.h>

#include <cstring>
#include <exception>
#include <mutex>

#include "_packed.h"

namespace tfmetrics {
namespace {

// A collection cannot be freed before its layout is known.
struct Leak {
  void operator()(void*) const {}
};

void* (*default_registry)();
std::unique_ptr<void, Leak> (*collect_metrics)(const void* registry, const Options&);

std::optional<bool> has_double;  // the layout of a point, once the canary has chosen it

// Held during a collection and during fork(), so that no child inherits TensorFlow's locks held.
// The collecting thread does not hold the GIL, so a fork() that holds the GIL can wait for it.
std::mutex collecting;

template <typename Pointer>
bool Find(void* library, const char* symbol, Pointer& out) {
  out = reinterpret_cast<Pointer>(dlsym(library, symbol));
  if (!out) PyErr_Format(PyExc_OSError, "libtensorflow_framework does not export %s", symbol);
  return out != nullptr;
}

// Work on fewer bytes than this keeps the GIL, because retaking it from a busy thread is slow.
constexpr size_t kBrief = 256 * 1024;

// Returns false, with a MemoryError set, if the work runs out of memory.
template <typename Work>
bool Run(bool without_gil, Work work) {
  PyThreadState* const thread = without_gil ? PyEval_SaveThread() : nullptr;
  bool done = true;
  try {
    work();
  } catch (const std::exception&) {  // only bad_alloc can be thrown here
    done = false;
  }
  if (thread) PyEval_RestoreThread(thread);
  if (!done) PyErr_NoMemory();
  return done;
}

// Frees `bytes` after copying it, so that only one buffer at a time exists twice.
PyObject* Take(std::string& bytes) {
  PyObject* copy = PyErr_Occurred() ? nullptr : PyBytes_FromStringAndSize(nullptr, bytes.size());
  if (!copy) return nullptr;
  char* const target = PyBytes_AsString(copy);
  Run(bytes.size() > 16 * kBrief, [&] {
    std::memcpy(target, bytes.data(), bytes.size());
    std::string().swap(bytes);
  });
  return copy;
}

PyObject* Attach(PyObject*, PyObject*) {
  // RTLD_NOLOAD: use only the copy that the program has loaded. Its symbols are not global.
  void* library = dlopen("libtensorflow_framework.so.2", RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return PyErr_Format(PyExc_OSError, "libtensorflow_framework.so.2 is not loaded");
  char* vtable;
  const bool found =
      Find(library, "_ZN3tsl10monitoring18CollectionRegistry7DefaultEv", default_registry) &&
      Find(library,
           "_ZNK3tsl10monitoring18CollectionRegistry14CollectMetricsERKNS1_21CollectMetricsOptionsE",
           collect_metrics) &&
      Find(library, "_ZN10tensorflow14HistogramProtoD1Ev", Histogram::destroy) &&
      Find(library, "_ZNK10tensorflow14HistogramProto12ByteSizeLongEv", Histogram::byte_size) &&
      Find(library, "_ZNK6google8protobuf11MessageLite16SerializeToArrayEPvi",
           Histogram::serialize) &&
      Find(library, "_ZTVN10tensorflow14HistogramProtoE", vtable);
  if (!found) return nullptr;

  static const auto unlock = [] { collecting.unlock(); };
  static const int failed = pthread_atfork([] { collecting.lock(); }, unlock, unlock);
  if (failed) return PyErr_NoMemory();
  return PyLong_FromVoidPtr(vtable + 2 * sizeof(void*));  // objects point past two header words
}

PyObject* UseLayout(PyObject*, PyObject* flag) {
  has_double = flag == Py_True;
  Py_RETURN_NONE;
}

// Calls `use` with the collection at `address`, as a unique_ptr of the chosen layout.
template <typename Use>
PyObject* WithCollection(PyObject* address, Use use) {
  if (!has_double.has_value()) return PyErr_Format(PyExc_OSError, "no layout has been chosen");
  void* const raw = PyLong_AsVoidPtr(address);
  if (PyErr_Occurred()) return nullptr;
  using New = Collection<PointWithDouble>;
  using Old = Collection<PointWithoutDouble>;
  return *has_double ? use(std::unique_ptr<New>(static_cast<New*>(raw)))
                     : use(std::unique_ptr<Old>(static_cast<Old*>(raw)));
}

PyObject* Collect(PyObject*, PyObject*) {
  if (!collect_metrics) return PyErr_Format(PyExc_OSError, "the core is not attached");
  void* collection = nullptr;
  const bool done = Run(true, [&] {
    std::lock_guard<std::mutex> hold(collecting);
    collection = collect_metrics(default_registry(), Options{}).release();
  });
  return done ? PyLong_FromVoidPtr(collection) : nullptr;
}

// Drops the descriptors of the metrics that are not named in `only`.
bool Select(Descriptors& descriptors, PyObject* only) {
  for (auto& [name, metric] : descriptors) {
    PyObject* path = PyUnicode_DecodeUTF8(name.data(), name.size(), "backslashreplace");
    const int wanted = path ? PySequence_Contains(only, path) : -1;
    Py_XDECREF(path);
    if (wanted < 0) return false;
    if (!wanted) metric.reset();
  }
  return true;
}

template <typename Point>
PyObject* Rows(std::unique_ptr<Collection<Point>> collection, PyObject* only) {
  if (only != Py_None && !Select(collection->descriptors, only)) return nullptr;

  std::vector<PackedMetric> metrics;
  const bool done = Run(true, [&] {
    metrics.reserve(collection->descriptors.size());
    for (const auto& [name, metric] : collection->descriptors) {
      if (!metric) continue;
      const auto set = collection->point_sets.find(name);
      const bool has_set = set != collection->point_sets.end();
      metrics.push_back(Pack(*metric, has_set ? set->second.get() : nullptr));
    }
    collection.reset();
  });
  PyObject* rows = done ? PyList_New(0) : nullptr;
  for (size_t i = 0; rows && i < metrics.size(); ++i) {
    PackedMetric& m = metrics[i];
    PyObject* row = Py_BuildValue("NnNNNn", Take(m.definition), m.count, Take(m.cells.keys),
                                  Take(m.cells.values), Take(m.limits), m.longest_label);
    if (!row || PyList_Append(rows, row) != 0) Py_CLEAR(rows);
    Py_XDECREF(row);
  }
  return rows;
}

PyObject* Read(PyObject*, PyObject* args) {
  PyObject *address, *only;
  if (!PyArg_ParseTuple(args, "OO", &address, &only)) return nullptr;
  return WithCollection(address, [&](auto collection) { return Rows(std::move(collection), only); });
}

PyObject* Free(PyObject*, PyObject* address) {
  return WithCollection(address, [](auto collection) {
    Run(true, [&] { collection.reset(); });
    Py_RETURN_NONE;
  });
}

// The converters for "O&". Bytes cannot change, so they may be read without the GIL.
int AsView(PyObject* bytes, void* view) {
  char* data;
  Py_ssize_t size;
  if (PyBytes_AsStringAndSize(bytes, &data, &size) != 0) return 0;
  *static_cast<std::string_view*>(view) = {data, static_cast<size_t>(size)};
  return 1;
}

int AsCells(PyObject* tuple, void* view) {
  CellsView& cells = *static_cast<CellsView*>(view);
  int are_integers;
  const int parsed = PyArg_ParseTuple(tuple, "O&O&pn", AsView, &cells.keys, AsView, &cells.values,
                                      &are_integers, &cells.count);
  cells.are_integers = parsed && are_integers;
  return parsed;
}

bool AreMany(const CellsView& cells) { return cells.count * 32 + cells.values.size() > kBrief; }

PyObject* TooLarge() { return PyErr_Format(PyExc_OverflowError, "a sum does not fit int64"); }

PyObject* Summed(PyObject*, PyObject* args) {
  CellsView cells;
  std::string_view flags;
  if (!PyArg_ParseTuple(args, "O&O&", AsCells, &cells, AsView, &flags)) return nullptr;
  std::optional<Cells> sums;
  const bool done = Run(AreMany(cells), [&] {
    std::vector<size_t> kept;
    for (size_t position = 0; position < flags.size(); ++position) {
      if (flags[position]) kept.push_back(position);
    }
    sums = Sum(cells, kept);
  });
  if (!done) return nullptr;
  return sums ? Py_BuildValue("NN", Take(sums->keys), Take(sums->values)) : TooLarge();
}

PyObject* CappedCells(PyObject*, PyObject* args) {
  CellsView cells;
  std::string_view admitted, rest_key;
  Py_ssize_t room;
  if (!PyArg_ParseTuple(args, "O&O&nO&", AsCells, &cells, AsView, &admitted, &room, AsView,
                        &rest_key)) {
    return nullptr;
  }
  std::optional<Capped> capped;
  if (!Run(AreMany(cells), [&] { capped = Cap(cells, admitted, room, rest_key); })) return nullptr;
  if (!capped) return TooLarge();
  return Py_BuildValue("NNNn", Take(capped->cells.keys), Take(capped->cells.values),
                       Take(capped->newly_admitted), capped->left_out);
}

PyMethodDef methods[] = {
    {"attach", Attach, METH_NOARGS, nullptr},
    {"use_layout", UseLayout, METH_O, nullptr},
    {"collect", Collect, METH_NOARGS, nullptr},
    {"read", Read, METH_VARARGS, nullptr},
    {"free", Free, METH_O, nullptr},
    {"summed", Summed, METH_VARARGS, nullptr},
    {"capped", CappedCells, METH_VARARGS, nullptr},
    {},
};

PyModuleDef module = {PyModuleDef_HEAD_INIT, "tfmetrics.reader._core", nullptr, -1, methods};

}  // namespace
}  // namespace tfmetrics

PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&tfmetrics::module); }
