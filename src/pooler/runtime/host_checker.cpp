#include "pooler/runtime/host_checker.h"

#include "pooler/config/text.h"
#include "pooler/log/log.h"
#include "pooler/runtime/cures.h"
#include "pooler/runtime/server_login.h"
#include "pooler/wire/hash.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// A standby refuses serializable transactions, which a role may have as its default.
constexpr std::string_view kCheckSetup =
    "set search_path = pg_catalog; set default_transaction_isolation = 'read committed'";

// A read-only default that belongs to our own user or database says nothing about the host.
constexpr std::string_view kRoleColumns =
    "standby, case when current_setting('default_transaction_read_only')::bool then"
    " (select source not in ('user', 'database', 'database user') from pg_settings"
    " where name = 'default_transaction_read_only') end,"
    " current_setting('max_connections')";

// A primary's control file shows a new timeline only after a checkpoint, but the name of its WAL
// file does at once. received_tli is null without pg_read_all_stats.
constexpr std::string_view kWalColumns =
    ", (select system_identifier from pg_control_system()),"
    " case when standby then greatest((select timeline_id from pg_control_checkpoint()),"
    " (select min_recovery_end_timeline from pg_control_recovery()),"
    " (select received_tli from pg_stat_wal_receiver))"
    " else ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int end,"
    " case when standby then pg_last_wal_replay_lsn() else pg_current_wal_flush_lsn() end - '0/0',"
    " case when standby and exists (select from pg_stat_wal_receiver)"
    " then pg_last_wal_receive_lsn() - '0/0' end,"
    " (extract(epoch from now() - pg_last_xact_replay_timestamp()) * 1e6)::int8,"
    " exists (select from pg_stat_wal_receiver where status = 'streaming' and received_tli > 0),"
    " case when standby then pg_is_wal_replay_paused() end,"
    " txid_snapshot_xmax(txid_current_snapshot())";

// Each process has a load time of its own, and a new one has the postmaster's. So a new connection
// may show a reload a second time, but hides none.
constexpr std::string_view kConfigurationSql[] = {
    "select pg_conf_load_time()",
    "select hashtext(string_agg(reset_val, ',' order by name)) from pg_settings"};

// Replay may wait for a lock too, but not in this mode.
constexpr std::string_view kBlockedReadsSql[] = {
    "select exists (select from pg_locks where not granted and mode = 'AccessShareLock')"};

template <typename Number>
std::optional<Number> number_in(const std::optional<std::string>& column) {
  return column ? text::whole_number<Number>(*column) : std::nullopt;
}

// Not permitted, not there, not supported, or not in this server's configuration.
bool is_lasting_refusal(std::string_view code) {
  return code == "42501" || code == "42883" || code == "0A000" || code == "55000";
}

}  // namespace

std::expected<HostAnswer, DialError> HostChecker::check(const ConfigPtr& config,
                                                        std::vector<DialPlan> logins,
                                                        HostQuestions questions) {
  const Settings& settings = config->settings;
  if (socket_ && !name_has_moved(settings)) {
    auto answer = ask(settings, questions);
    if (answer || answer.error().timed_out) return answer;
  }
  socket_.reset();
  // Its pool may be gone, and with it the only other copy of its SCRAM keys.
  if (last_login_) {
    last_login_->config = config;
    last_login_->timeout = settings.host_check_timeout;
    const bool offered = std::ranges::any_of(logins, [&](const DialPlan& each) {
      return each.user == last_login_->user &&
             each.learnt.keys.has_value() >= last_login_->learnt.keys.has_value();
    });
    if (!offered) logins.push_back(*last_login_);
  }
  if (auto done = log_in_as_any(std::move(logins)); !done) return std::unexpected(done.error());
  return ask(settings, questions);
}

bool HostChecker::name_has_moved(const Settings& settings) const {
  if (address_.is_unix() || !last_login_) return false;
  const auto addresses = tools_.resolver.resolve(last_login_->host, last_login_->port,
                                                 expiry(Clock::now(), settings.host_check_timeout));
  return addresses && std::ranges::count(*addresses, address_) == 0;
}

std::expected<void, DialError> HostChecker::log_in_as_any(std::vector<DialPlan> logins) {
  DialError error = dial_error(Fault::Rejected, "there is no user to log in as");
  const DialPlan* failed = nullptr;
  for (DialPlan& plan : logins) {
    auto opened = dial(plan, tools_);
    if (!opened) {
      error = std::move(opened.error());
      failed = &plan;
      if (error.fault != Fault::Rejected) break;
      continue;
    }
    address_ = opened->identity.endpoint.address;
    socket_.emplace(std::move(opened->fd), as_tls_session(std::move(opened->tls)),
                    expiry(Clock::now(), plan.timeout));
    last_login_ = std::move(plan);
    shows_wal_ = true;
    ways_to_configuration_ = kConfigurationSql;
    ways_to_blocked_reads_ = kBlockedReadsSql;
    cure_.clear();
    const auto set_up = query(kCheckSetup);
    if (set_up) return {};
    socket_.reset();
    return std::unexpected(set_up.error());
  }
  if (failed != nullptr) explain(error, *failed);
  return std::unexpected(std::move(error));
}

// Once, though the checks go on failing.
void HostChecker::explain(const DialError& error, const DialPlan& plan) {
  std::string cure = cure_for(error, plan);
  if (cure.empty() || cure == cure_) return;
  log_info("host {}:{}, checked as {}/{}, cause: {}", plan.host, plan.port, plan.database.name,
           plan.user, cure);
  cure_ = std::move(cure);
}

std::expected<HostAnswer, DialError> HostChecker::ask(const Settings& settings,
                                                      HostQuestions questions) {
  auto answer = ask_role(settings);
  if (!answer) return answer;
  if (questions.configuration) {
    const auto stamp = ask_any(ways_to_configuration_);
    if (!stamp) return std::unexpected(stamp.error());
    answer->report.configuration = stable_hash(*stamp);
  }
  if (questions.blocked_reads && answer->report.standby) {
    const auto blocked = ask_any(ways_to_blocked_reads_);
    if (!blocked) return std::unexpected(blocked.error());
    answer->may_block_reads = *blocked != "f";
  }
  return answer;
}

// Drops the ways that are refused. With none left, the value is empty.
std::expected<std::string, DialError> HostChecker::ask_any(Ways& ways) {
  for (; !ways.empty(); ways = ways.subspan(1)) {
    const auto row = query(ways.front());
    if (row) return row->empty() ? "" : row->front().value_or("");
    if (!is_lasting_refusal(row.error().refusal.code)) {
      socket_.reset();
      return std::unexpected(row.error());
    }
  }
  return "";
}

std::expected<HostAnswer, DialError> HostChecker::ask_role(const Settings& settings) {
  const auto ask_once = [&] {
    if (socket_) socket_->set_deadline(expiry(Clock::now(), settings.host_check_timeout));
    return query(fmt::format("select {}{} from pg_is_in_recovery() standby", kRoleColumns,
                             shows_wal_ ? kWalColumns : ""));
  };
  auto row = ask_once();
  // A promotion in the middle of the check makes it ask a primary about its replay.
  if (!row && shows_wal_ && row.error().refusal.code == "55000") row = ask_once();
  if (!row && shows_wal_ && is_lasting_refusal(row.error().refusal.code)) {
    log_warning("host {} does not show its timeline or lag, so only its role is used: {}",
                address_.text(), row.error().refusal.message);
    shows_wal_ = false;
    row = ask_once();
  }
  if (row && row->size() < 3)
    row = std::unexpected(dial_error(Fault::Other, "the check gave no row"));
  if (!row) {
    socket_.reset();
    return std::unexpected(row.error());
  }
  Row& columns = *row;
  columns.resize(11);
  HostReport report{.standby = columns[0] == "t",
                    .read_only = columns[1] == "t",
                    .system = number_in<std::int64_t>(columns[3]).value_or(0),
                    .timeline = number_in<std::uint32_t>(columns[4]).value_or(0),
                    .position = number_in<std::uint64_t>(columns[5]).value_or(0),
                    .received = number_in<std::uint64_t>(columns[6]),
                    .timeline_is_live = columns[8] == "t",
                    .replay_paused = columns[9] == "t",
                    .xmax = number_in<std::uint64_t>(columns[10]).value_or(0)};
  if (const auto age = number_in<std::int64_t>(columns[7]); age && report.standby)
    report.replay_age = Duration(*age);
  return HostAnswer{report, address_, number_in<int>(columns[2]).value_or(0)};
}

// Returns the last row.
std::expected<HostChecker::Row, DialError> HostChecker::query(std::string_view sql) {
  if (!socket_) return std::unexpected(dial_error(Fault::Other, "not connected"));
  Buffer bytes;
  Writer(bytes, frontend::kQuery).text(sql);
  if (const auto sent = socket_->send(bytes.view()); !sent)
    return std::unexpected(socket_failure(sent.error()));
  bytes.clear();
  std::expected<Row, DialError> result;
  while (true) {
    const auto message = receive_message(*socket_, bytes);
    if (!message) return std::unexpected(result ? message.error() : result.error());
    if (message->type == backend::kReady) return result;
    if (message->type == backend::kError) {
      result = std::unexpected(server_error(message->body()));
      if (result.error().fault == Fault::Rejected) result.error().fault = Fault::Other;
    } else if (message->type == backend::kDataRow && result) {
      Reader reader(message->body());
      result->assign(reader.u16(), std::nullopt);
      for (auto& column : *result) column = reader.value();
    }
    bytes.consume(message->size);
  }
}

}  // namespace cistern
