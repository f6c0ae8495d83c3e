// Reads how much of glibc's heap is in use, without keeping the program's malloc() waiting.
//
// mallinfo2() holds an arena's lock while it walks the arena's free chunks, which takes 40 ms and
// more in a fragmented heap. So the chunks are counted first, without the lock. The kernel does
// those reads, which makes a stale pointer an error and not a crash.
#include "native.h"
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/uio.h>

// An arena has fast bins, `top`, one more word, the bins, a bitmap, and then the next arena.
enum { kFastBins = 10, kBins = 127, kBinBytes = 16, kLastBinToNext = 32, kFastBinsAt = 16 };
enum { kBeforeLastBin = (kBins - 1) * kBinBytes, kLastBinAfterFastBins = 112 + kBeforeLastBin };
enum { kMostArenas = 4096, kTries = 3, kSampleBytes = 2 << 20 };

typedef struct { size_t before, size; uintptr_t next, previous; } Chunk;
typedef struct { size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks,
                 keepcost; } Totals;  // struct mallinfo2, which older headers lack
typedef struct { long chunks_left; size_t bytes, absent_bytes; } Walk;

static Totals (*read_totals)(void);
static uintptr_t main_arena, last_bin_at;
static pid_t pid;

static int Read(uintptr_t from, void* to, size_t size) {
  const struct iovec local = {to, size}, remote = {(void*)from, size};
  return process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

// An arena's last bin is always empty, so it points to itself. Returns 0 if this is no such bin.
static uintptr_t NextArena(uintptr_t last_bin) {
  uintptr_t words[kLastBinToNext / 8 + 1];
  const int is_bin = Read(last_bin, words, sizeof words) && words[0] == last_bin - 16;
  return is_bin && words[1] == words[0] ? words[kLastBinToNext / 8] : 0;
}

static int IsRingOfArenas(uintptr_t last_bin, uintptr_t offset) {
  uintptr_t arena = NextArena(last_bin);
  for (int count = 0; arena && count < kMostArenas; count++) {
    if (arena + offset == last_bin) return 1;
    arena = NextArena(arena + offset);
  }
  return 0;
}

// glibc does not export its main arena, so this looks for it in glibc's writable data.
static int FindMainArena(struct dl_phdr_info* library, size_t size, void* base) {
  if (library->dlpi_addr != (uintptr_t)base) return 0;
  for (const ElfW(Phdr)* part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum;
       part++) {
    if (part->p_type != PT_LOAD || !(part->p_flags & PF_W)) continue;
    const uintptr_t start = library->dlpi_addr + part->p_vaddr;
    for (uintptr_t at = (start + part->p_filesz - 8) & ~7ul; at > start; at -= 8) {
      if (*(uintptr_t*)at != at - 16) continue;
      for (uintptr_t offset = kLastBinAfterFastBins; offset > kBeforeLastBin; offset -= 8) {
        if (!IsRingOfArenas(at, offset)) continue;
        main_arena = at - offset, last_bin_at = offset;
        return 1;
      }
    }
  }
  return 1;
}

// Checks one page in every kSampleBytes, since a free page that was trimmed is not resident.
static void Add(Walk* walk, uintptr_t chunk, size_t size) {
  const uintptr_t page = getpagesize();
  for (size_t at = kSampleBytes - walk->bytes % kSampleBytes; at <= size; at += kSampleBytes) {
    unsigned char state;
    if (mincore((void*)((chunk + at - 1) & -page), 1, &state)) break;
    if (!(state & 1)) walk->absent_bytes += kSampleBytes;
  }
  walk->bytes += size;
}

// These return 0 if there are too many chunks, or if the program changed the list meanwhile.
static int WalkBin(Walk* walk, uintptr_t bin) {
  Chunk chunk;
  if (!Read(bin, &chunk, sizeof chunk)) return 0;
  for (uintptr_t previous = bin, at; (at = chunk.next) != bin; previous = at) {
    if (--walk->chunks_left < 0 || !Read(at, &chunk, sizeof chunk)) return 0;
    if (chunk.previous != previous) return 0;
    Add(walk, at, chunk.size & ~7ul);
  }
  return 1;
}

static int WalkFastBin(Walk* walk, uintptr_t bin) {
  uintptr_t at;
  if (!Read(bin, &at, sizeof at)) return 0;
  for (Chunk chunk; at; at = chunk.next ^ ((at + 16) >> 12)) {  // glibc scrambles these pointers
    if (--walk->chunks_left < 0 || !Read(at, &chunk, sizeof chunk)) return 0;
  }
  return 1;
}

static int Retried(int (*walk_list)(Walk*, uintptr_t), Walk* walk, uintptr_t list) {
  for (int tries = 0; tries < kTries; tries++) {
    Walk tried = *walk;
    const int is_whole = walk_list(&tried, list);
    if (is_whole) *walk = tried;
    if (is_whole || tried.chunks_left < 0) return is_whole;
  }
  return 0;
}

static int WalkArena(Walk* walk, uintptr_t arena) {
  const uintptr_t first_bin = arena + last_bin_at - kBeforeLastBin - 16;
  struct { uintptr_t top, unused, bins[kBins][2]; } heads;
  Chunk top;
  if (!Read(first_bin, &heads, sizeof heads) || !Read(heads.top, &top, sizeof top)) return 0;
  Add(walk, heads.top, top.size & ~7ul);
  for (int n = 0; n < kBins; n++) {
    const uintptr_t bin = first_bin + n * kBinBytes;
    if (heads.bins[n][0] != bin && !Retried(WalkBin, walk, bin)) return 0;
  }
  for (int n = 0; last_bin_at == kLastBinAfterFastBins && n < kFastBins; n++) {
    if (!Retried(WalkFastBin, walk, arena + kFastBinsAt + n * 8)) return 0;
  }
  return 1;
}

static int WalkArenas(Walk* walk, long most_chunks) {
  uintptr_t arena = main_arena;
  do {
    walk->chunks_left = most_chunks;
    if (!WalkArena(walk, arena)) return 0;
  } while ((arena = NextArena(arena + last_bin_at)) && arena != main_arena);
  return 1;
}

static double CpuSeconds(void) {
  struct timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec + used.tv_nsec / 1e9;
}

static PyObject* CanRead(PyObject* module, PyObject* unused) {
  Dl_info libc, allocator;
  pid = getpid();
  if (!main_arena && dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc) &&
      dladdr(dlsym(RTLD_DEFAULT, "malloc_usable_size"), &allocator) &&
      allocator.dli_fbase == libc.dli_fbase && (read_totals = dlsym(RTLD_DEFAULT, "mallinfo2"))) {
    dl_iterate_phdr(FindMainArena, libc.dli_fbase);
  }
  return PyBool_FromLong(main_arena != 0);
}

static PyObject* Heap(PyObject* module, PyObject* argument) {
  const long most_chunks = PyLong_AsLong(argument);
  if (PyErr_Occurred()) return NULL;
  if (!main_arena) Py_RETURN_NONE;
  Walk walk = {0};
  Totals totals;
  int is_short;
  double seconds;
  pid = getpid();
  Py_BEGIN_ALLOW_THREADS
  is_short = !most_chunks || WalkArenas(&walk, most_chunks);
  seconds = CpuSeconds();
  if (is_short) totals = read_totals();
  seconds = CpuSeconds() - seconds;
  Py_END_ALLOW_THREADS
  if (!is_short) Py_RETURN_NONE;
  const size_t absent = walk.absent_bytes < totals.fordblks ? walk.absent_bytes : totals.fordblks;
  return Py_BuildValue("kkd", totals.uordblks + totals.hblkhd, totals.fordblks - absent, seconds);
}

PyMethodDef heap_functions[] = {
    {"can_read_heap", CanRead, METH_NOARGS, NULL},
    {"heap", Heap, METH_O, NULL},
    {NULL},
};
