#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "pooler/config/command.h"
#include "pooler/config/settings.h"
#include "pooler/wire/time.h"

namespace cistern {

// Runs password_command and keeps its answers, one for each command, host, database and user.
// Thread-safe.
class PasswordSource {
 public:
  struct Request {
    std::string command;
    LoginNames names;

    auto operator<=>(const Request&) const = default;
  };
  struct Password {
    std::string text;
    bool fresh = false;  // the program has just given it
  };

  // Blocks. Callers with the same request share a run. An error is for the log, not for clients.
  std::expected<Password, std::string> get(const Request& request, const Settings& settings);
  // The server has refused this answer.
  void forget(const Request& request, std::string_view password);
  void forget_all();

 private:
  struct Answer {
    std::mutex mutex;  // held while the program runs
    std::string password;
    Time expires;
  };
  std::shared_ptr<Answer> answer_to(const Request& request);

  std::mutex mutex_;
  std::map<Request, std::shared_ptr<Answer>> answers_;
};

}  // namespace cistern
