#include "core/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "core/check.hpp"
#include "core/float_environment.hpp"

namespace motes {
namespace {

using namespace std::chrono_literals;

constexpr int most_threads = 1024;

/// Waking a sleeping thread takes tens of microseconds, and engines run loops back to back.
template <class Condition>
void spin_briefly_until(Condition done) {
  const auto deadline = std::chrono::steady_clock::now() + 100us;
  while (!done() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

struct Job {
  const Task& task;
  int64_t count;
  int seats;
  int seats_taken = 1;  // guarded by the pool's mutex
  std::atomic<int> helpers_at_work = 0;
  std::atomic<int64_t> next = 0;
  std::atomic_flag failed{};
  std::exception_ptr failure{};

  template <class Action>
  void guarded(const Action& action) noexcept {
    try {
      action();
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  }

  void work(int worker) noexcept {
    guarded([&] {
      for (int64_t index = next++; index < count; index = next++) task(index, worker);
    });
  }
};

/// Several callers may have jobs open at once. None depends on getting a helper.
class Pool {
 public:
  void run(Job& job, const std::function<void()>& idle) {
    open(job);
    job.work(0);

    std::unique_lock lock(mutex_);
    close(job);
    lock.unlock();
    const auto finished = [&] { return job.helpers_at_work == 0; };
    spin_briefly_until(finished);
    while (!finished()) {
      job.guarded(idle);
      lock.lock();
      helper_left_.wait_for(lock, 10ms, finished);
      lock.unlock();
    }
  }

 private:
  void open(Job& job) {
    const std::scoped_lock lock(mutex_);
    try {
      for (; helpers_ < job.seats - 1; ++helpers_) std::thread([this] { help(); }).detach();
    } catch (const std::system_error&) {
      job.seats = helpers_ + 1;  // the system allows no more threads
    }
    open_jobs_.push_back(&job);
    has_open_job_ = true;
    for (int seat = 1; seat < job.seats; ++seat) job_opened_.notify_one();
  }

  void close(Job& job) {
    std::erase(open_jobs_, &job);
    has_open_job_ = !open_jobs_.empty();
  }

  [[noreturn]] void help() {
    const DefaultFloatEnvironment environment;
    for (;;) {
      spin_briefly_until([&] { return has_open_job_.load(); });
      std::unique_lock lock(mutex_);
      job_opened_.wait(lock, [&] { return !open_jobs_.empty(); });
      Job& job = *open_jobs_.front();
      const int worker = job.seats_taken++;
      if (job.seats_taken == job.seats) close(job);
      ++job.helpers_at_work;
      lock.unlock();

      job.work(worker);

      lock.lock();
      if (--job.helpers_at_work == 0) helper_left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_opened_;
  std::condition_variable helper_left_;
  std::vector<Job*> open_jobs_;
  std::atomic<bool> has_open_job_ = false;
  int helpers_ = 0;
};

/// Never destroyed: its threads outlive main(). A forked child has none of them, so it starts anew.
Pool& pool() {
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
    return new Pool;
  }();
  return *current;
}

int initial_threads() {
  if (const char* setting = std::getenv("OMP_NUM_THREADS")) {
    const long threads = std::strtol(setting, nullptr, 10);
    if (threads > 0) return static_cast<int>(std::min<long>(threads, most_threads));
  }
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, most_threads);
}

std::atomic<int>& default_threads() {
  static std::atomic<int> threads = initial_threads();
  return threads;
}

}  // namespace

int get_threads() { return default_threads(); }

void set_threads(int threads) {
  require_between("threads", threads, 1, most_threads);
  default_threads() = threads;
}

void run_on_pool(int64_t count, int threads, const Task& task, const std::function<void()>& idle) {
  const auto seats = static_cast<int>(std::min<int64_t>(count, std::min(threads, most_threads)));
  Job job{.task = task, .count = count, .seats = seats};
  if (seats > 1) {
    pool().run(job, idle);
  } else {
    job.work(0);
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace motes
