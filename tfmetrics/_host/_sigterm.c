// Puts off the death by SIGTERM for a moment. _sigterm.pyi describes the functions.
//
// A handler in Python would wait for the main thread, which TensorFlow may hold for minutes, and
// the job would see it in signal.getsignal. This one is simply replaced by any that the job sets.
#include <Python.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const struct itimerspec kGrace = {.it_value = {1, 800 * 1000 * 1000}};

static volatile pid_t owner;  // the process that is to take the signal; 0 for none
static int has_arrived;
static sem_t arrival;
static PyObject *last_work, *may_hold;

static void OnSignal(int number, siginfo_t* info, void* context);

static void (*CurrentHandler(void))(int) {
  struct sigaction action;
  sigaction(SIGTERM, NULL, &action);
  return action.sa_handler;
}

static int IsInstalled(void) { return (void*)CurrentHandler() == (void*)OnSignal; }

static void Die(void) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGTERM);
  signal(SIGTERM, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &only, NULL);
  raise(SIGTERM);
}

// The kernel sends SIGTERM again, so the process dies even if no thread of ours gets to run.
// By syscall, since timer_create needs librt before glibc 2.34.
static int SetTimer(void) {
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTERM};
  int timer;
  return syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0 &&
         syscall(SYS_timer_settime, timer, 0, &kGrace, NULL) == 0;
}

static void AwaitDeath(void) {
  PyEval_SaveThread();
  for (;;) pause();
}

// Python runs this in the main thread. Alone, the job would have done nothing after the signal.
static int Hold(void* unused) {
  if (owner != getpid()) return 0;
  PyObject* verdict = PyObject_CallNoArgs(may_hold);
  PyErr_Clear();
  Py_XDECREF(verdict);
  if (verdict == Py_True) AwaitDeath();
  Py_AddPendingCall(Hold, NULL);
  return 0;
}

static void OnSignal(int number, siginfo_t* info, void* context) {
  if (!IsInstalled()) return;  // a handler of the job's has called the one that it replaced
  const int error = errno;
  if (owner != getpid()) {
    Die();
  } else if (__atomic_exchange_n(&has_arrived, 1, __ATOMIC_SEQ_CST)) {
    if (info->si_code == SI_TIMER) Die();  // others are repeats: `timeout` sends two at once
  } else {
    if (!SetTimer()) Die();
    sem_post(&arrival);
    Py_AddPendingCall(Hold, NULL);  // should its lock be taken, the timer ends the wait
  }
  errno = error;
}

// It runs with the GIL, so no signal.signal comes between the look and the change.
static void InstallIfDefault(void) {
  struct sigaction action = {.sa_sigaction = OnSignal,
                             .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
  if (owner && CurrentHandler() == SIG_DFL) sigaction(SIGTERM, &action, NULL);
}

static void Uninstall(void) {
  owner = 0;
  if (IsInstalled()) signal(SIGTERM, SIG_DFL);
}

// Stands in for _signal.signal. asyncio and uvicorn set a handler for a while, and then put the
// default back. uvicorn raises the signal in its next line, so no later look would be in time.
static PyObject* Signal(PyObject* original, PyObject* arguments) {
  PyObject* replaced = PyObject_CallObject(original, arguments);
  InstallIfDefault();
  return replaced;
}

static PyObject* WrapSignal(PyObject* module, PyObject* original) {
  static PyMethodDef stand_in = {"signal", Signal, METH_VARARGS, NULL};
  return PyCFunction_NewEx(&stand_in, original, NULL);
}

// Until the signal, this thread allocates nothing, and so takes none of the host's malloc arenas.
static void* AwaitSignal(void* unused) {
  while (sem_wait(&arrival) != 0) continue;
  PyGILState_Ensure();
  PyObject_CallNoArgs(last_work);
  Die();
  return NULL;
}

static int StartThread(void) {
  sigset_t all, before;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // it must take none of the host's signals
  const int error = pthread_create(&thread, NULL, AwaitSignal, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return error == 0;
}

static PyObject* Arm(PyObject* module, PyObject* arguments) {
  if (owner == getpid()) Py_RETURN_NONE;
  if (!PyArg_ParseTuple(arguments, "OO", &last_work, &may_hold)) return NULL;
  Py_INCREF(last_work);
  Py_INCREF(may_hold);
  has_arrived = 0;  // this and the rest may be a parent's
  sem_init(&arrival, 0, 0);
  if (StartThread()) owner = getpid();
  InstallIfDefault();
  Py_RETURN_NONE;
}

static PyObject* Disarm(PyObject* module, PyObject* unused) {
  if (owner != getpid()) Py_RETURN_NONE;
  if (has_arrived) AwaitDeath();
  Uninstall();
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"arm", Arm, METH_VARARGS, NULL},
    {"disarm", Disarm, METH_NOARGS, NULL},
    {"wrap_signal", WrapSignal, METH_O, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tfmetrics._host._sigterm", NULL, -1, methods};

PyMODINIT_FUNC PyInit__sigterm(void) {
  pthread_atfork(NULL, NULL, Uninstall);
  return PyModule_Create(&definition);
}
