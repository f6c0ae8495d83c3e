// What the files of this extension share.
#include <Python.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

static inline double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

// Returns the time at which it woke.
static inline double SleepFor(double seconds) {
  const struct timespec span = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
  nanosleep(&span, NULL);
  return Now();
}

int IsOurThread(void);
PyObject* Leave(PyObject* leave, PyObject* token, PyObject* result);
