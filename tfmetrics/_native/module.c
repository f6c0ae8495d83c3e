// The extension tfmetrics._native. _native.pyi describes its functions.
//
// It is in C, and apart from the reader's C++, because it is loaded before TensorFlow, which must
// be the one to pick the process's libstdc++.
#include "native.h"

extern PyMethodDef atfork_functions[], exit_code_functions[], gc_guard_functions[], gil_functions[],
    probe_functions[], request_functions[], sampling_functions[], schedstat_functions[];
extern PyMethodDef children_functions[], heap_functions[], tensor_functions[],
    tracemalloc_functions[];
int InitGcGuard(void), InitGil(void), InitProbe(PyObject*), InitSampling(void);  // 0 on failure
void CloseDescriptorsInChild(void), ForgetThreadsInChild(void), StopProbesInChild(void);

static void InChild(void) {
  CloseDescriptorsInChild();
  ForgetThreadsInChild();
  StopProbesInChild();
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tfmetrics._native", NULL, -1};

PyMODINIT_FUNC PyInit__native(void) {
  PyMethodDef* tables[] = {atfork_functions, exit_code_functions, gc_guard_functions, gil_functions,
                           probe_functions,  request_functions,   sampling_functions,
                           schedstat_functions, children_functions, heap_functions,
                           tensor_functions, tracemalloc_functions, NULL};
  PyObject* module = PyModule_Create(&definition);
  for (PyMethodDef** table = tables; module && *table; table++) {
    if (PyModule_AddFunctions(module, *table) < 0) Py_CLEAR(module);
  }
  if (!(module && InitGcGuard() && InitGil() && InitProbe(module) && InitSampling())) Py_CLEAR(module);
  if (module) pthread_atfork(NULL, NULL, InChild);
  return module;
}
