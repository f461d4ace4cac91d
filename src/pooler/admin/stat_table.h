#pragma once

#include <optional>

#include "pooler/session/session.h"

// Declares each of a pool's statistics: its columns at the console, and its metric.

namespace cistern {

// PgBouncer names each statistic differently in each command.
struct StatColumns {
  std::string_view total;    // SHOW STATS, after "total_"
  std::string_view average;  // SHOW STATS, after "avg_"
  std::string_view alone;    // SHOW STATS_TOTALS and STATS_AVERAGES
  std::string_view summed;   // SHOW TOTALS
  // Set for a time: its average is per one of these, not per second, and its metric is a histogram.
  std::optional<Stat> per;

  static constexpr StatColumns all(std::string_view name, std::optional<Stat> per = {}) {
    return {name, name, name, name, per};
  }
};

struct StatDeclaration {
  Stat stat;
  std::string_view metric;  // after "cistern_"
  std::string_view help;
  StatColumns columns{};
};

constexpr std::array<StatDeclaration, kStatCount> kStatTable{{
    {Stat::ServerAssignments, "server_assignments_total", "Times that a client was lent a server.",
     StatColumns::all("server_assignment_count")},
    {Stat::Transactions, "transactions_total", "Transactions finished.",
     StatColumns::all("xact_count")},
    {Stat::Queries, "queries_total", "Queries finished.", StatColumns::all("query_count")},
    {Stat::BytesReceived,
     "received_bytes_total",
     "Bytes from clients.",
     {"received", "recv", "bytes_received", "client_bytes"}},
    {Stat::BytesSent,
     "sent_bytes_total",
     "Bytes from servers to clients.",
     {"sent", "sent", "bytes_sent", "server_bytes"}},
    {Stat::TransactionTime, "transaction_duration_seconds",
     "Time from a transaction's first request to its last reply.",
     StatColumns::all("xact_time", Stat::Transactions)},
    {Stat::QueryTime, "query_duration_seconds", "Time from sending a query to its last reply.",
     StatColumns::all("query_time", Stat::Queries)},
    {Stat::WaitTime, "wait_duration_seconds", "Time that a client waited until it had a server.",
     StatColumns::all("wait_time", Stat::ServerAssignments)},
    {Stat::ClientParses,
     "client_parses_total",
     "Named statements that clients prepared.",
     {"client_parse_count", "client_parse_count", "client_parse_count", "ps_client_parse_count"}},
    {Stat::ServerParses,
     "server_parses_total",
     "Named statements prepared on servers.",
     {"server_parse_count", "server_parse_count", "server_parse_count", "ps_server_parse_count"}},
    {Stat::Binds,
     "binds_total",
     "Binds of named statements.",
     {"bind_count", "bind_count", "bind_count", "ps_bind_count"}},
    {Stat::ClientLogins, "client_logins_total", "Clients that logged in.",
     StatColumns::all("client_login_count")},

    // Tools expect exactly PgBouncer's columns, so these have none.
    {Stat::TlsQueries, "tls_queries_total", "Queries finished for clients that use TLS."},
    {Stat::WaitFailures, "wait_failures_total",
     "Waits for a server that ended in an error, such as query_wait_timeout."},
    {Stat::ClientErrors, "client_errors_total",
     "Clients that the pooler disconnected with an error after their login."},
}};

static_assert(std::ranges::all_of(kStatTable, [](const StatDeclaration& each) {
  return &each == &kStatTable[static_cast<std::size_t>(each.stat)];
}));

// The leading statistics, which have columns.
constexpr std::size_t kShownStats = std::ranges::count_if(
    kStatTable, [](const StatDeclaration& each) { return !each.columns.total.empty(); });

}  // namespace cistern
