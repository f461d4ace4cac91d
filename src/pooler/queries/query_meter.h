#pragma once

#include <atomic>
#include <utility>

#include "pooler/queries/statement_names.h"
#include "pooler/session/statement_observer.h"

namespace cistern {

// Times and counts the statements that one server runs, and stops those that are blocked.
//
// A run is a Query, or an Execute with the Parse and Bind that lead up to it. PostgreSQL answers a
// whole batch at once, so runs that end together share the time that they took.
class QueryMeter final : public StatementObserver {
 public:
  // `database` must outlast it.
  QueryMeter(std::string_view database, std::string host)
      : scope_(database), host_(std::move(host)) {}

  struct Subject {
    QueryTable* table = nullptr;
    const ClientSession* client = nullptr;
    bool translates = false;  // so its named statements are in its session
    Duration wait{};          // for the server, which its first statements are charged with
    int waiters = 1;          // how many of them
    std::atomic<std::uint64_t>* errors = nullptr;  // a further count, if any
  };
  // What the subject points to must last until `end`.
  void begin(const Subject& subject) { subject_ = subject; }
  // A statement that is still running counts as failed, unless it is to be sent again.
  void end(bool resent, Time now);
  // How many statements have been cancelled or have timed out since the last call.
  int take_timeouts() { return std::exchange(timeouts_, 0); }

  // The statement that is running, if it is known.
  const QueryRecord* running() const;
  // Whether that is blocked, and is all that a cancel could hit.
  bool runs_only_blocked() const;

  Verdict before_request(const Message& message) override;
  void after_request(const Message& message, Sent sent, Time now) override;
  void on_result(const Message& message, std::uint64_t request, std::size_t bytes) override;
  std::optional<Refusal> on_error(std::string_view code, std::uint64_t request) override;
  void on_answered(std::uint64_t request, Time now) override;
  void on_pin(std::uint64_t fingerprint) override;

 private:
  struct Run {
    QueryRef record;
    Sent sent;
    Time sent_at;
    std::uint32_t row_limit = 0;
    bool executes = false;  // its Query or Execute has been sent
    bool ended = false;     // with a result or an error
  };

  QueryRecord* bound_by(const Message& bind);
  // The first that is not over before this request, or null.
  Run* run_from(std::uint64_t request);
  void count(const Run& run, Duration took) const;

  const QueryScope scope_;
  const std::string host_;
  Subject subject_;
  StatementNames statements_{1024};  // those that the client's session does not hold
  StatementNames portals_{16};
  QueryRecord* next_ = nullptr;  // between `before_request` and `after_request`
  QueryRef last_;                // of the last run that was counted
  std::vector<Run> runs_;
  std::size_t counted_ = 0;  // the leading runs that are over
  std::size_t cursor_ = 0;   // the one that replies are coming for
  Time free_at_;             // when the last run was counted
  int timeouts_ = 0;
};

}  // namespace cistern
