#pragma once

#include "pooler/runtime/dial.h"

namespace cistern {

// A short connection to a server, for the commands that look at one and exit. It logs in exactly as
// the pooler would. Every call blocks.
class Visit {
 public:
  struct Failure {
    DialError error;
    std::string cure;  // may be empty

    std::string text() const { return error.text() + (cure.empty() ? "" : "\n  " + cure); }
  };
  // The first row, with "" for NULL; empty if there is none.
  using Row = std::vector<std::string>;

  // To one of an entry's hosts. A fallback entry that names no database gets "postgres".
  static DialPlan plan(ConfigPtr config, DatabaseConfig entry, std::size_t host, std::string user);
  static std::expected<Visit, Failure> begin(const DialPlan& plan);

  Visit(Visit&&) = default;
  ~Visit();

  // `argument` is $1.
  std::expected<Row, DialError> ask(std::string_view sql,
                                    std::optional<std::string_view> argument = {});
  std::string_view reported(std::string_view parameter) const {
    return identity_.defaults->reported.find(parameter).value_or("");
  }
  bool encrypted() const { return !identity_.tls.empty(); }
  // PostgreSQL 15.4, a standby, over TLS
  std::string description() const;

 private:
  Visit(OpenedServer server, Duration timeout);

  ServerIdentity identity_;
  BlockingSocket socket_;
  Duration timeout_;
};

}  // namespace cistern
