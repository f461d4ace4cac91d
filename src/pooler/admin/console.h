#pragma once

#include <list>

#include "pooler/admin/command.h"
#include "pooler/admin/operations.h"
#include "pooler/admin/statistics.h"

namespace cistern {

// Answers the queries sent to the database "pgbouncer", on the control thread.
class Console {
 public:
  Console(Proxy& proxy, Operations& operations);

  // Answers the commands that were waiting, such as PAUSE, and keeps the statistics. Call it after
  // each pass of the control loop.
  void tick();

 private:
  // What a command gives: messages to send, and perhaps a condition to wait for first.
  struct Outcome {
    Buffer messages;
    std::function<bool()> until;
  };
  using Result = std::expected<Outcome, Refusal>;

  struct Waiting {
    ConsoleRequest request;
    std::string tag;
    std::function<bool()> until;
  };

  void run(ConsoleRequest request);
  Result dispatch(const ConsoleRequest& request, const Command& command);
  Result show(std::string_view what, bool admin);
  Result set(const Command& command, bool admin);
  Result steer(const ConsoleRequest& request, std::string_view verb, const std::string& argument);
  Result shut_down(const std::string& how);
  void cancel(std::uint64_t client);
  void on_left(std::uint64_t client);

  Proxy& proxy_;
  Operations& operations_;
  Statistics statistics_;
  std::list<Waiting> waiting_;
  std::uint64_t suspended_by_ = 0;
};

}  // namespace cistern
