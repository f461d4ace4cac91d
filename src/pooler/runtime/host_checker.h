#pragma once

#include <span>

#include "pooler/runtime/dial.h"

namespace cistern {

// Asks one host for its role and its place in the WAL, over a connection that it keeps. It needs no
// privilege. It blocks, and is for one helper thread at a time.
class HostChecker {
 public:
  explicit HostChecker(const DialTools& tools) : tools_(tools) {}

  // Whether `check` needs logins.
  bool needs_login() const { return !socket_; }

  // Without a connection it tries `logins`, and then the one that worked last, until one is not
  // rejected. It does the same at once if its connection turns out to be closed.
  std::expected<HostAnswer, DialError> check(const ConfigPtr& config, std::vector<DialPlan> logins,
                                             HostQuestions questions);

 private:
  using Row = std::vector<std::optional<std::string>>;
  // Queries for one value, the best first.
  using Ways = std::span<const std::string_view>;

  std::expected<void, DialError> log_in_as_any(std::vector<DialPlan> logins);
  void explain(const DialError& error, const DialPlan& plan);
  bool name_has_moved(const Settings& settings) const;
  std::expected<HostAnswer, DialError> ask(const Settings& settings, HostQuestions questions);
  std::expected<HostAnswer, DialError> ask_role(const Settings& settings);
  std::expected<std::string, DialError> ask_any(Ways& ways);
  std::expected<Row, DialError> query(std::string_view sql);

  DialTools tools_;
  std::optional<BlockingSocket> socket_;
  std::optional<DialPlan> last_login_;
  Address address_;
  bool shows_wal_ = true;
  // Those that this connection has not been refused.
  Ways ways_to_configuration_;
  Ways ways_to_blocked_reads_;
  std::string cure_;  // that was logged last, if no login has worked since
};

}  // namespace cistern
