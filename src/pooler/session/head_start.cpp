#include "pooler/session/head_start.h"

#include <fmt/format.h>

#include "pooler/base/check.h"
#include "pooler/session/scrub_sql.h"
#include "pooler/session/settings_sql.h"
#include "pooler/sql/transaction_control.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

constexpr int kLongStreak = 3;
// A server reports its statistics, by which autovacuum goes, only outside a transaction block.
constexpr auto kLongestChain = std::chrono::seconds(1);

// The server parses all of a Query before it commits, so nothing here may be in doubt. Empty if
// something is.
std::string tail_for(const Parameters& settings) {
  using namespace scrub_sql;
  bool is_plain = !reveals_client(settings);
  std::vector<std::string> statements;
  for (const Routine& routine : {kBegin, kResetAll, kResetRole, kCloseAll, kUnlisten, kDiscardTemp,
                                 kUnlock, kDiscardSequences}) {
    statements.emplace_back(routine.sql);
  }
  settings.for_each([&](std::string_view name, std::string_view value) {
    add_set_sql(name, value, {}, statements);
    is_plain &= is_ascii(value) && statements.back().starts_with("SET");
  });
  return is_plain ? fmt::format("; {}; {}; BEGIN", fmt::join(statements, "; "), kCommit.sql) : "";
}

bool is_bare_begin(const Message& request) {
  if (request.type != frontend::kQuery || !request.whole()) return false;
  Reader reader(request.body());
  return is_lone_word(reader.text(), "begin") && reader.ok() && reader.rest().empty();
}

}  // namespace

void HeadStart::begin_link() {
  waiting_since_ = kNever;
  is_first_ = true;
  owes_turn_ = is_open();
  if (is_open() && !talk_.tracks) undo();
}

bool HeadStart::judge(const Message& request) {
  if (is_active() && !is_open()) return true;
  const bool fits = std::exchange(is_first_, false) && waiting_since_ < committed_at_ &&
                    is_bare_begin(request) && talk_.client->settings == talk_.server.settings;
  streak_ = fits ? std::min(streak_ + 1, kLongStreak) : 0;
  if (!is_open()) {
    committed_at_ = {};
    rested_at_ = talk_.now;
  } else if (!fits || talk_.server.tainted) {
    undo();
  }
  return is_undoing();
}

void HeadStart::take() {
  CHECK(is_open());
  phase_ = Phase::Taken;
  committed_at_ = {};
  talk_.queue.set_held(false);
}

std::string_view HeadStart::after_request() {
  using namespace std::literals;
  owes_turn_ = false;
  if (!is_taken()) return {};
  phase_ = Phase::None;
  return "C\0\0\0\12BEGIN\0Z\0\0\0\5T"sv;
}

// A ROLLBACK would count in pg_stat_database, which operators watch.
void HeadStart::undo() {
  CHECK(is_open());
  phase_ = Phase::Undoing;
  streak_ = 0;
  talk_.queue.set_held(false);
  talk_.queue.query(Role::Support, "COMMIT WORK");
}

// The plain scrub must be all that the server needs. Before PostgreSQL 14, it might also tell other
// sessions of a NOTIFY only once it is outside a block.
bool HeadStart::suits_server() const {
  const ServerSession& server = talk_.server;
  return server.version >= 14 && !server.on_standby && !server.tainted &&
         (server.ran & ~(effect::kOrdinary | effect::kSequences)) == 0 &&
         server.baseline.outlasts_discard() && !server.pool->lacks_unlock &&
         server.temp_tables.empty() && !server.has_sequence_cache &&
         server.settings == talk_.client->settings &&
         server.reported.find("session_authorization") == server.user;
}

bool HeadStart::consider(std::string_view sql) {
  if (!talk_.queue.drained() || talk_.queue.status() != 'T' ||
      (!is_lone_word(sql, "commit") && !is_lone_word(sql, "end"))) {
    return false;
  }
  committed_at_ = talk_.now;
  if (streak_ < kLongStreak || talk_.now - rested_at_ > kLongestChain || !suits_server())
    return false;
  if (!std::exchange(has_tail_, true) || settings_ != talk_.server.settings) {
    settings_ = talk_.server.settings;
    tail_ = tail_for(settings_);
  }
  return !tail_.empty();
}

void HeadStart::send(std::string_view commit) {
  if (commit.ends_with(';')) commit.remove_suffix(1);
  Writer(talk_.queue.out(), frontend::kQuery).bytes(commit).text(tail_);
  talk_.queue.push({Request::Query});
  phase_ = Phase::Committing;
}

bool HeadStart::on_command_complete() {
  if (phase_ != Phase::Committing) return false;
  phase_ = Phase::Scrubbing;
  return true;
}

// Its client's transaction has committed all the same.
bool HeadStart::on_error() {
  if (!is_scrubbing() && !is_undoing()) return false;
  talk_.server.tainted = true;
  return true;
}

char HeadStart::end_query(char status) {
  const Phase ended = std::exchange(phase_, Phase::None);
  if (ended == Phase::Committing) return status;  // the COMMIT failed, and nothing else ran
  ServerSession& server = talk_.server;
  if (ended == Phase::Scrubbing && !server.tainted) {
    server.ran = server.reader = 0;
    server.has_sequence_values = false;
  }
  if (status != 'I') {
    phase_ = Phase::Open;
    talk_.queue.set_held(true);
  }
  return 'I';
}

}  // namespace cistern
