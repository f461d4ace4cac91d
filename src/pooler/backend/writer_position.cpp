#include "pooler/backend/writer_position.h"

#include <absl/strings/numbers.h>

#include "common/absl_text.h"
#include "pooler/cluster/wal_position.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// The flush position may lie before an asynchronous commit. A WAL file's name has the timeline.
constexpr std::string_view kWriterSql =
    "SELECT pg_catalog.pg_current_wal_insert_lsn(), pg_catalog.pg_walfile_name('1/1'),"
    " pg_catalog.txid_current_snapshot()";
constexpr std::string_view kStandbySql = "SELECT pg_catalog.pg_last_wal_replay_lsn()";

}  // namespace

void WriterPosition::ask(std::uint32_t timeline, Callback<std::optional<std::uint64_t>> done) {
  const Worker& worker = lender_.worker();
  asking_ = true;
  ask_ahead(lender_, route_.shared_from_this(), kWriterSql,
            lifetime_.guard([this, timeline, asked_at = worker.now(),
                             writes = worker.directory().writes(),
                             done = std::move(done)](const QueryResult& answer) mutable {
              asking_ = false;
              last_ = answer ? read(*answer, timeline, asked_at, writes) : std::nullopt;
              done(last_ ? std::optional(last_->position) : std::nullopt);
            }));
}

std::optional<WriterPosition::Sample> WriterPosition::read(const QueryAnswer& answer,
                                                           std::uint32_t timeline, Time asked_at,
                                                           std::uint64_t writes) const {
  Reader row = first_row(answer.replies);
  const auto inserted = parse_wal_position(row.value().value_or(""));
  const std::string_view file = row.value().value_or("");
  const std::string_view snapshot = row.value().value_or("");
  std::uint32_t its_timeline = 0;
  if (!inserted || !absl::SimpleHexAtoi(to_absl(file.substr(0, 8)), &its_timeline) ||
      its_timeline != timeline)
    return std::nullopt;
  // While no transaction ends, what others add to the WAL, perhaps unflushed, need not be waited
  // for. A server that has lasted since the last answer shows that there has been no restart.
  const bool unchanged =
      last_ && last_->snapshot == snapshot && answer.connected_at <= last_->asked_at;
  const std::uint64_t target = route_.has_usual_wal_pages ? replay_target(*inserted) : *inserted;
  return Sample{unchanged ? last_->position : target, std::string(snapshot), asked_at, writes};
}

std::optional<std::uint64_t> WriterPosition::covering_own_commits() const {
  const Directory& directory = lender_.worker().directory();
  if (!last_ || directory.has_absent_clients() || last_->writes != directory.writes())
    return std::nullopt;
  return last_->position;
}

void ask_replay_position(Lender& lender, const RoutePtr& standby, Task done) {
  Worker& worker = lender.worker();
  ask_ahead(lender, standby, kStandbySql,
            [&worker, standby, asked_at = worker.now(),
             done = std::move(done)](const QueryResult& answer) mutable {
              Route::Replayed& replayed = worker.shard(*standby).replayed = {};
              if (answer) {
                replayed = {
                    parse_wal_position(first_row(answer->replies).value().value_or("")).value_or(0),
                    std::max(asked_at, answer->connected_at), answer->address, answer->postmaster};
              }
              done();
            });
}

// A standby that has been restarted may be further back, but then has only newer connections.
// And a load balancer may put several standbys behind one address.
bool has_replayed(Server& server, std::uint64_t position) {
  if (position == 0) return true;
  Route::Replayed& replayed = server.lender().worker().shard(*server.route).replayed;
  if (server.identity.connected_at > replayed.known_at ||
      server.identity.endpoint.address != replayed.address ||
      server.identity.defaults->postmaster != replayed.postmaster)
    replayed = {};
  return replayed.position >= position;
}

}  // namespace cistern
