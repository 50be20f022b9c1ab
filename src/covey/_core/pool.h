// The one thread pool of the process.
#pragma once
#include <stddef.h>

#if defined(_WIN32)
#define COVEY_EXPORT __declspec(dllexport)
#else
#define COVEY_EXPORT __attribute__((visibility("default")))
#endif

// Exported so that threadpoolctl can tell this library from others of the same name.
extern "C" COVEY_EXPORT int covey_thread_limit();

namespace covey {

using Task = void (*)(void* job, ptrdiff_t index, int worker);
using Poll = int (*)();

void set_thread_limit(int threads);

// Lowers the limit for the calling thread's jobs, or with zero stops doing so. Returns the last cap.
int set_thread_cap(int threads);
int threads_allowed();

// Calls `task` for each index below `count`, with `worker` below `threads`; the caller is worker
// 0. The caller runs them all if the pool is busy, so calls may nest or come from many threads.
// Now and then it calls `interrupted`; if that is not zero, the rest is skipped and the result
// is false.
bool run_tasks(Task task, void* job, ptrdiff_t count, int threads, Poll interrupted) noexcept;

}  // namespace covey
