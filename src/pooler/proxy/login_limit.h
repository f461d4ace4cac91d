#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "pooler/config/settings.h"
#include "pooler/io/task_pool.h"
#include "pooler/session/session.h"

namespace cistern {

// The most of each thing that can be made to exist without a password: connections, checks that
// wait for a helper, forwarded cancels, pools. Every client may need one at the same moment.
inline std::int64_t login_limit(const Settings& settings) {
  return std::int64_t{std::max(settings.max_client_conn, 0)} + 1000;
}

inline Refusal no_more_connections(std::string_view why) {
  return {"53300", "no more connections allowed (" + std::string(why) + ")"};
}

constexpr std::string_view kNoDescriptors = "out of file descriptors";

// The refusal of a login that would pass `login_limit` in `what`.
inline Refusal too_many(std::string_view what) {
  return no_more_connections("too many " + std::string(what));
}

// Helper threads for logins. A client that hangs up leaves its task behind, so the number of
// connections does not bound their queue.
class LoginHelpers {
 public:
  LoginHelpers(std::string name, int max_threads, int niceness = 0)
      : threads_(std::move(name), max_threads, niceness) {}

  bool has_room(const Settings& settings) const { return tasks_ < login_limit(settings); }
  void run(Task task) {
    ++tasks_;
    threads_.run([this, task = std::move(task)]() mutable {
      task();
      --tasks_;
    });
  }

 private:
  std::atomic<int> tasks_{0};
  TaskPool threads_;
};

}  // namespace cistern
