#include "insights/collect/activity_meter.h"

#include <fmt/format.h>

#include <algorithm>

#include "insights/collect/statement_text.h"
#include "insights/logs/scan.h"
#include "insights/text/encoding.h"
#include "insights/text/escape.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kHoldersEvery = 10;  // seconds
// A hardened server may keep a view from us. Sampling goes on, and each try is an error in its log.
constexpr std::int64_t kRefusedViewEvery = 60;

// Senders of WAL and processes in their main loop call themselves active while they are idle.
// Another dashboard samples at the same instant as this one, and would always seem busy.
// Vacuum ignores the snapshot of another vacuum.
constexpr const char* kActivitySql = R"sql(
SELECT * FROM (
  SELECT pid, leader_pid, state, wait_event_type, wait_event, query, query_id, usename, datname,
         application_name, backend_type, host(client_addr) AS host, client_port,
         date_part('epoch', backend_start) AS connected,
         date_part('epoch', xact_start) AS began, date_part('epoch', state_change) AS changed,
         CASE WHEN xact_start < now() - interval '5 s' AND query !~* '^[[:space:]]*(auto)?vacuum'
              THEN greatest(age(backend_xmin), age(backend_xid)) END AS xid_age,
         state IN ('active', 'fastpath function call')
           AND wait_event_type IS DISTINCT FROM 'Activity'
           AND NOT (backend_type = 'walsender' AND wait_event_type IS NOT DISTINCT FROM 'Client')
           AND NOT (application_name = 'cistern-insights' AND usename = session_user)
           AS active
  FROM pg_stat_activity WHERE pid <> pg_backend_pid()) AS sessions
WHERE active OR began < date_part('epoch', now()) - 5 OR pid = ANY ('{{{}}}'::int[])
   OR (state = 'idle in transaction (aborted)' AND changed < date_part('epoch', now()) - 5);
SELECT date_part('epoch', clock_timestamp()) AS now)sql";

constexpr const char* kHoldersSql = R"sql(
SELECT 'prepared transaction' AS state, gid AS handle, -transaction::text::bigint AS pid,
       owner AS usename, database, '' AS host, transaction::text AS horizon,
       age(transaction) AS xid_age, date_part('epoch', now() - prepared) AS held, false AS moves_on
FROM pg_prepared_xacts
UNION ALL
SELECT 'replication slot', slot_name::text, 0, '', database, '', concat(xmin, '/', catalog_xmin),
       greatest(age(xmin), age(catalog_xmin)), NULL, active
FROM pg_replication_slots
UNION ALL
SELECT 'standby feedback', application_name, pid, usename, '', host(client_addr),
       backend_xmin::text, age(backend_xmin), NULL, true
FROM pg_stat_replication WHERE backend_xmin IS NOT NULL)sql";

std::string or_else(std::string text, std::string_view otherwise) {
  return text.empty() ? std::string(otherwise) : std::move(text);
}

std::string wait_name(const std::string& wait_class, const std::string& event) {
  if (wait_class.empty()) return std::string(kCpuWait);
  // The cache has to report its reads as a lock before PostgreSQL 17, and as an extension since.
  return (event == "CisternCacheRead" ? "IO" : wait_class) + ':' + event;
}

std::string sampled_statement(std::string_view sql, std::size_t longest_query) {
  std::string name = statement_name(sql);
  // The server cuts at a whole character, so up to four bytes early.
  if (sql.size() + 4 >= longest_query && !name.ends_with("…")) name += "…";
  return name;
}

// Adds the ages. `now` is the server's time at `answered`, or before it.
BackendConnection date_backend(const Rows& rows, int row, double now, Instant answered,
                               Backend& backend) {
  Session& session = backend.session;
  BackendConnection connection{backend.leader != 0 ? backend.leader : session.pid,
                               std::max<std::int64_t>(rows.integer(row, "client_port"), 0),
                               rows.text(row, "application_name")};
  // The start of a transaction comes last, as it is the earlier.
  for (const auto& [since, seconds] :
       {std::pair(backend.state_changed, &session.state_seconds),
        std::pair(rows.number(row, "began"), &session.transaction_seconds)}) {
    if (since <= 0) continue;
    const std::chrono::duration<double> age(std::max(now - since, 0.0));
    *seconds = static_cast<std::int64_t>(age.count());
    connection.unchanged_since = answered - std::chrono::duration_cast<Instant::duration>(age);
  }
  return connection;
}

}  // namespace

Result<> ActivityMeter::measure(const Ask& ask, std::size_t longest_query, Sample& sample) {
  read_lock_waits(ask);
  read_other_holders(ask, sample.time);
  const LinksByPooler links = clients_.await(sample.time);
  const auto results = ask(fmt::format(fmt::runtime(kActivitySql), blocker_list()));
  if (!results) return failure(results.error());
  const Instant answered = Instant::clock::now();
  const Rows& rows = results->front();
  const double now = results->back().number(0, "now");

  std::vector<Backend> backends = other_holders_;
  for (Backend& holder : backends) holder.session.seen = sample.time;
  awaited_locks_.clear();
  for (int i = 0; i < rows.size(); ++i) {
    Backend& backend = backends.emplace_back(read_backend(rows, i, longest_query, sample.time));
    const BackendConnection connection = date_backend(rows, i, now, answered, backend);
    auto names = place_behind_pooler(links, connection, backend.session);
    if (!backend.moves_on) continue;
    const std::string_view sql = rows.raw(i, "query"), event = rows.raw(i, "wait_event");
    // The id is that of the part now running, whose calls are not the whole text's.
    sample.sessions.push_back(
        {.names = std::move(names),
         .query_id = holds_several_statements(sql) ? 0 : rows.integer(i, "query_id"),
         .example = keep_literals_ ? shorten(to_utf8(sql), kLongestStatementKept) : ""});
    if (rows.raw(i, "wait_event_type") == "Lock" && now - backend.state_changed > 0.3 &&
        std::ranges::all_of(event, is_letter)) {
      awaited_locks_.emplace(event);
    }
  }
  find_culprits(backends, lock_waits_, now, sample);
  return {};
}

// Gives the session its client's host, if that is certain. Returns the names for its load, where a
// likely host will do.
ByDimension<std::string> ActivityMeter::place_behind_pooler(const LinksByPooler& links,
                                                            const BackendConnection& connection,
                                                            Session& session) {
  const auto certain = host_behind(links, connection);
  if (!certain) return session.names;
  known_as_.merge(names_of_host(links, connection));
  std::string& host = session.names[Dimension::Host];
  host = or_else(*certain, host + " (pooler)");
  auto names = session.names;
  if (certain->empty()) {
    names[Dimension::Host] =
        or_else(likely_host(links, connection, names[Dimension::Sql], random_()), host);
  }
  return names;
}

// pg_locks is read only while someone waits, and less often the more it costs.
void ActivityMeter::read_lock_waits(const Ask& ask) {
  if (awaited_locks_.empty()) {
    lock_waits_.clear();
    ticks_to_locks_ = 0;
    return;
  }
  if (--ticks_to_locks_ > 0) return;
  ticks_to_locks_ = kRefusedViewEvery;
  const auto results = ask(lock_query(awaited_locks_));
  if (!results) return lock_waits_.clear();
  const std::vector<Lock> locks = read_locks(results->front());
  lock_waits_ = find_lock_waits(locks);
  ticks_to_locks_ = std::min<std::int64_t>(1 + results->front().integer(0, "locks") / 400, 10);
  if (std::ranges::any_of(locks, [](const Lock& lock) { return lock.pid < 0; })) {
    ticks_to_holders_ = 0;
  }
}

void ActivityMeter::read_other_holders(const Ask& ask, std::int64_t now) {
  if (--ticks_to_holders_ > 0) return;
  ticks_to_holders_ = kRefusedViewEvery;
  other_holders_.clear();
  const auto results = ask(kHoldersSql);
  if (!results) return;
  const Rows& rows = results->front();
  ticks_to_holders_ = rows.size() > 0 ? 2 : kHoldersEvery;
  // The server does not say since when a slot or a standby has held its horizon.
  const auto known = std::exchange(held_since_, {});
  for (int i = 0; i < rows.size(); ++i) {
    Backend& holder = other_holders_.emplace_back();
    Session& session = holder.session;
    session.pid = rows.integer(i, "pid");
    session.state = rows.text(i, "state");
    session.handle = rows.text(i, "handle");
    session.xid_age = rows.integer(i, "xid_age");
    session.names[Dimension::User] = rows.text(i, "usename");
    session.names[Dimension::Database] = rows.text(i, "database");
    session.names[Dimension::Host] = rows.text(i, "host");
    holder.moves_on = rows.raw(i, "moves_on") == "t";
    const std::string key = session.handle + ' ' + rows.text(i, "horizon");
    const std::int64_t since = held_since_[key] = known.contains(key) ? known.at(key) : now;
    session.state_seconds = session.transaction_seconds =
        std::max(now - since, static_cast<std::int64_t>(rows.number(i, "held")));
  }
}

Backend ActivityMeter::read_backend(const Rows& rows, int row, std::size_t longest_query,
                                    std::int64_t now) {
  const auto text = [&](const char* column) { return rows.text(row, column); };
  const std::string process = fmt::format("({})", text("backend_type"));
  const bool has_client = !rows.raw(row, "client_port").empty();
  const std::string_view sql = rows.raw(row, "query");
  Backend backend{.leader = rows.integer(row, "leader_pid"),
                  .state_changed = rows.number(row, "changed"),
                  .moves_on = rows.raw(row, "active") == "t"};
  Session& session = backend.session;
  session.seen = now;
  session.pid = rows.integer(row, "pid");
  session.xid_age = rows.integer(row, "xid_age");
  session.state = text("state");
  const char* const otherwise = session.state == kFailedTransaction ? "changed" : "connected";
  session.started = static_cast<std::int64_t>(
      rows.number(row, rows.raw(row, "began").empty() ? otherwise : "began"));
  session.names = {or_else(sampled_statement(sql, longest_query), process),
                   or_else(text("usename"), process),
                   or_else(text("host"), has_client ? "[local]" : process),
                   or_else(text("application_name"), has_client ? "(unnamed)" : process),
                   or_else(text("datname"), process),
                   tags_.read(sql, now),
                   wait_name(text("wait_event_type"), text("wait_event"))};
  return backend;
}

// A blocker may be idle, as one that holds an advisory lock can be.
std::string ActivityMeter::blocker_list() const {
  std::set<std::int64_t> pids;
  for (const auto& [pid, wait] : lock_waits_) {
    std::ranges::copy_if(wait.blockers, std::inserter(pids, pids.end()),
                         [](std::int64_t blocker) { return blocker > 0; });
  }
  return fmt::format("{}", fmt::join(pids, ","));
}

}  // namespace cistern::insights
