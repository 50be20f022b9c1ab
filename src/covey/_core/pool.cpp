#include "pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#if !defined(_WIN32)
#include <pthread.h>
#endif

namespace covey {
namespace {

using Clock = std::chrono::steady_clock;

// A fit is many short parallel steps, and waking a sleeping thread takes as long as some of them.
constexpr auto SPIN_TIME = std::chrono::microseconds(200);
constexpr auto POLL_INTERVAL = std::chrono::milliseconds(50);

std::atomic<int> thread_limit{1};
thread_local int thread_cap = 0;

// The tasks are dealt into consecutive shares. A thread starts on the same share at each step of
// a fit, where its cache still holds the rows, and then helps with the others.
class Batch {
   public:
    Batch(Task task, void* job, ptrdiff_t count, int threads)
        : task_(task), job_(job), n_shares_(threads < MOST_SHARES ? threads : MOST_SHARES) {
        for (int i = 0; i < n_shares_; ++i) {
            shares_[i].next.store(count * i / n_shares_, std::memory_order_relaxed);
            shares_[i].end = count * (i + 1) / n_shares_;
        }
    }

    // Runs tasks until none is left, or `go_on()` is false after one.
    template <class GoOn>
    bool drain(int home, int worker, GoOn go_on) {
        for (int i = 0; i < n_shares_; ++i) {
            Share& share = shares_[(home + i) % n_shares_];
            for (ptrdiff_t index; share.next < share.end && (index = share.next++) < share.end;) {
                task_(job_, index, worker);
                if (!go_on()) return false;
            }
        }
        return true;
    }

    bool run_as_caller(Poll interrupted) {
        auto polled = Clock::now();
        const bool finished = drain(0, 0, [&] {
            if (Clock::now() - polled < POLL_INTERVAL) return true;
            polled = Clock::now();
            return !interrupted();
        });
        if (!finished)
            for (int i = 0; i < n_shares_; ++i) shares_[i].next = shares_[i].end;
        return finished;
    }

   private:
    static constexpr int MOST_SHARES = 64;
    struct alignas(64) Share {
        std::atomic<ptrdiff_t> next;
        ptrdiff_t end;
    };

    Task task_;
    void* job_;
    int n_shares_;
    Share shares_[MOST_SHARES];
};

class Pool {
   public:
    bool run(Batch& batch, int helpers, Poll interrupted) {
        if (busy_.exchange(true)) return batch.run_as_caller(interrupted);
        hire(helpers);
        batch_ = &batch;
        seats_ = helpers;
        wake(work_, helpers);
        const bool finished = batch.run_as_caller(interrupted);
        // Only helpers that took a seat are waited for, so a slow waker delays nobody.
        const int seated = helpers - seats_.exchange(0);
        wait(done_, [&] { return left_ == seated; });
        left_ = 0;
        busy_ = false;
        return finished;
    }

   private:
    void hire(int helpers) {
        try {
            for (; hired_ < helpers; ++hired_) std::thread([this, home = hired_ + 1] { serve(home); }).detach();
        } catch (const std::exception&) {
            // The system allows no more threads; those we have will do the work.
        }
    }

    void serve(int home) {
        for (;;) {
            wait(work_, [&] { return seats_ > 0; });
            int seat = seats_;
            if (seat <= 0 || !seats_.compare_exchange_strong(seat, seat - 1)) continue;
            batch_->drain(home, seat, [] { return true; });
            ++left_;
            wake(done_, 1);
        }
    }

    template <class Ready>
    void wait(std::condition_variable& signal, Ready ready) {
        for (const auto end = Clock::now() + SPIN_TIME; Clock::now() < end; std::this_thread::yield())
            if (ready()) return;
        std::unique_lock<std::mutex> lock(mutex_);
        signal.wait(lock, ready);
    }

    void wake(std::condition_variable& signal, int sleepers) {
        // Passing through the lock orders this after any waiter's last look at its condition.
        { std::lock_guard<std::mutex> lock(mutex_); }
        while (sleepers--) signal.notify_one();
    }

    std::atomic<bool> busy_{false};
    std::atomic<int> seats_{0}, left_{0};
    Batch* batch_ = nullptr;
    int hired_ = 0;
    std::mutex mutex_;
    std::condition_variable work_, done_;
};

// Never freed: its threads outlive the interpreter.
Pool* pool = new Pool;

#if !defined(_WIN32)
// A forked child has none of the threads, and perhaps a held lock, so it starts afresh.
[[maybe_unused]] const int fork_hook = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif

}  // namespace

void set_thread_limit(int threads) { thread_limit = threads < 1 ? 1 : threads; }

int set_thread_cap(int threads) { return std::exchange(thread_cap, threads); }

int threads_allowed() { return thread_cap ? std::min(thread_cap, thread_limit.load()) : thread_limit.load(); }

bool run_tasks(Task task, void* job, ptrdiff_t count, int threads, Poll interrupted) noexcept {
    const int helpers = int(count < threads ? count : threads) - 1;
    Batch batch(task, job, count, helpers + 1);
    return helpers > 0 ? pool->run(batch, helpers, interrupted) : batch.run_as_caller(interrupted);
}

}  // namespace covey

int covey_thread_limit() { return covey::thread_limit; }
