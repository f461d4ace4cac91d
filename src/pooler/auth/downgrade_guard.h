#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>

namespace cistern {

// Remembers which hosts have logged which users in by SCRAM or over TLS. When such a host asks for
// a plain password without TLS, something else may be answering in its place. Thread-safe.
class DowngradeGuard {
 public:
  void note_protected_login(std::string host, std::string user) {
    const std::scoped_lock lock(mutex_);
    protected_logins_.emplace(std::move(host), std::move(user));
  }

  bool forbids_cleartext(std::string host, std::string user) const {
    const std::scoped_lock lock(mutex_);
    return protected_logins_.contains({std::move(host), std::move(user)});
  }

  // Each host with its user.
  std::set<std::pair<std::string, std::string>> protected_logins() const {
    const std::scoped_lock lock(mutex_);
    return protected_logins_;
  }

 private:
  mutable std::mutex mutex_;
  std::set<std::pair<std::string, std::string>> protected_logins_;
};

}  // namespace cistern
