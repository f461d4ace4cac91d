#pragma once

#include <list>

#include "pooler/admin/command.h"
#include "pooler/admin/show.h"

namespace cistern {

// Answers the queries sent to the database "pgbouncer", on the control thread.
class Console final : public ConsoleHandler {
 public:
  Console(Loop& loop, const ReportSources& sources, Resolver& resolver, const Acceptor& acceptor,
          Operations& operations);

  Statistics& statistics() { return statistics_; }
  // Answers the commands that have ended, and keeps the statistics. Call it after each pass of the
  // control loop.
  void tick();

 private:
  // What a command gives: messages to send, and perhaps a condition to wait for first.
  struct Outcome {
    Buffer messages;
    std::function<bool()> until;
  };
  using Result = std::expected<Outcome, Refusal>;

  struct Job {
    ConsoleRequest request;
    std::string tag;
    std::optional<Result> result;
    bool in_force = false;  // every worker has followed it
  };
  using JobPtr = std::shared_ptr<Job>;

  void run(ConsoleRequest request) override;
  void cancel(std::uint64_t client) override;
  void on_left(std::uint64_t client) override;

  // Each of these gives nothing if `finish` is to follow later.
  std::optional<Result> dispatch(const JobPtr& job, const Command& command);
  std::optional<Result> show(const JobPtr& job, std::string_view what, bool admin);
  std::optional<Result> set(const JobPtr& job, const Command& command, bool admin);
  std::optional<Result> steer(const JobPtr& job, std::string_view verb,
                              const std::string& argument);
  Result block(const Command& command, bool admin);
  Result shut_down(const std::string& how);
  std::function<bool()> until_flushed();
  Callback<Operations::Result> finisher(const JobPtr& job);
  void finish(const JobPtr& job, Result result);

  Loop& loop_;
  const ReportSources sources_;
  Resolver& resolver_;
  const Acceptor& acceptor_;
  Operations& operations_;
  Statistics statistics_;
  std::list<JobPtr> jobs_;
  std::uint64_t suspended_by_ = 0;
};

}  // namespace cistern
