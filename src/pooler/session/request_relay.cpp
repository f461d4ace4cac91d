#include "pooler/session/request_relay.h"

#include <fmt/core.h>

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

const SqlEffects kNoEffects;

bool names_statements(const SqlEffects& effects) {
  return !effects.statements.empty() ||
         effects.has(effect::kAnyStatement | effect::kListsStatements);
}

// The name in a Describe or Close, cut to what a server takes there. Only its start is significant.
std::string_view read_small_name(Reader& reader) {
  return reader.text().substr(0, kMaxSmallMessage - kHeaderSize - 2);
}

// Notes the names that a Bind gives to set_config. `reader` stands after the statement's name.
void read_setting_arguments(Reader reader, const std::vector<int>& wanted, SqlEffects& effects) {
  reader.bytes(2 * std::size_t{reader.u16()});
  const int count = reader.u16();
  for (int i = 0; i < count && reader.ok(); ++i) {
    const auto value = reader.value();
    if (value && !value->contains('\0') && std::ranges::find(wanted, i) != wanted.end()) {
      effects.add_set_config(*value);
    }
  }
}

}  // namespace

void RequestRelay::begin_link() {
  restore_.clear();
  streaming_ = 0;
  resets_session_ = literals_supplied_ = false;
  stop_ = Stop::NeedsBytes;
}

std::size_t RequestRelay::relay(std::string_view bytes) {
  stop_ = Stop::NeedsBytes;
  std::string_view rest = bytes;
  while (!rest.empty() && !talk_.refusal) {
    if (std::size_t& left = streaming_ > 0 ? streaming_ : talk_.client->unread; left > 0) {
      const std::string_view part = rest.substr(0, left);
      if (streaming_ > 0) talk_.queue.out().append(part);
      left -= part.size();
      rest.remove_prefix(part.size());
      continue;
    }
    const auto message = peek_message(rest);
    if (!message) break;
    talk_.refusal = check_request(*message, *talk_.rules);
    if (talk_.refusal || !dispatch(*message)) break;
    rest.remove_prefix(message->bytes.size());
    literals_supplied_ = false;
  }
  return bytes.size() - rest.size();
}

bool RequestRelay::dispatch(const Message& message) {
  ReplyQueue& queue = talk_.queue;
  switch (message.type) {
    case frontend::kTerminate: return stop_for(Stop::Terminate);
    case frontend::kCopyDone:
    case frontend::kCopyFail:
      if (!router_.copying_in()) queue.push({Request::CopyEnd});
      router_.end_copy_in();
      [[fallthrough]];
    case frontend::kCopyData:
    case frontend::kFlush: send(message); return true;
    default: break;
  }
  if (talk_.client->awaits_sync && message.type != frontend::kSync) {
    talk_.client->unread = message.size - message.bytes.size();
    return true;
  }
  // A batch waits for a probe. It also waits for the prelude of the batch before it: a failed
  // prelude stops the server only up to the next Sync.
  if (!queue.batch_open() && !router_.copying_in() &&
      (state_.probing() || router_.holds_ready() || queue.answered() < prelude_end_ ||
       (queue.idle() && (state_.wants_probe() || router_.needs_fence())))) {
    return stop_for(Stop::NeedsReplies);
  }
  if (queue.answered() < reset_end_ && message.type != frontend::kSync) {
    return stop_for(Stop::NeedsReplies);
  }
  switch (message.type) {
    case frontend::kQuery: return on_query(message);
    case frontend::kParse: return on_parse(message);
    case frontend::kBind: return on_bind(message);
    case frontend::kDescribe: return on_describe(message);
    case frontend::kClose: return on_close(message);
    case frontend::kExecute: return on_execute(message);
    case frontend::kSync: return on_sync(message);
    default: return open(kNoEffects, false) && pass(message, Request::Query);
  }
}

bool RequestRelay::stop_for(Stop reason) {
  stop_ = reason;
  if (reason != Stop::NeedsBytes) talk_.queue.flush();
  return false;
}

bool RequestRelay::malformed(const Message& message) {
  talk_.refuse(sqlstate::kProtocolViolation,
               fmt::format("invalid format of a message of type '{}'", message.type));
  return false;
}

void RequestRelay::send(const Message& message, std::size_t from) {
  talk_.queue.out().append(message.bytes.substr(from));
  streaming_ = message.size - message.bytes.size();
}

bool RequestRelay::pass(const Message& message, Request request) {
  send(message);
  talk_.queue.push({request});
  return true;
}

// SQL too large to read may do anything, so the client keeps this server.
bool RequestRelay::pass_unread(const Message& message, Request request) {
  if (!open(kNoEffects, false)) return false;
  if (talk_.tracks) {
    effects_.clear();
    effects_.flags = effect::kOpaque | effect::kAdvancesSequence;
    state_.before(effects_, request == Request::Query);
  }
  pass(message, request);
  if (talk_.translates) unnamed_.remove();
  return true;
}

// Whether a prelude can be sent. A Close begins no transaction, and DISCARD ALL ends its own, even
// in the middle of a batch.
bool RequestRelay::before_transaction() const {
  const ReplyQueue& queue = talk_.queue;
  return queue.idle() || queue.sent() == closes_end_ ||
         (state_.discarded() && queue.empty() && queue.sent() == reset_end_);
}

// Comes before each request. Returns false if the request must wait.
bool RequestRelay::open(const SqlEffects& effects, bool simple) {
  ReplyQueue& queue = talk_.queue;
  if (names_statements(effects) &&
      (named_.must_wait() || (named_.any_contested(effects) && await_probe()))) {
    return stop_for(Stop::NeedsReplies);
  }
  if (before_transaction()) {
    const std::uint64_t start = queue.sent();
    state_.send_prelude(effects.flags, simple);
    if (queue.sent() != start) prelude_end_ = queue.sent();
  } else if (!queue.batch_open() && !queue.empty() && state_.must_drain(effects.flags, simple)) {
    return stop_for(Stop::NeedsReplies);
  }
  router_.start_timing();
  return true;
}

// Asks the server what became of the contested names, and returns whether the request must wait for
// that. A failed transaction cannot be asked, so there it goes to the server's literal as it is.
bool RequestRelay::await_probe() {
  if (!talk_.queue.empty()) return true;
  if (router_.in_failed_transaction() || !state_.wants_probe()) return false;
  state_.send_probe();
  return true;
}

bool RequestRelay::await_name(std::string_view name) {
  if (name.empty()) return unnamed_.must_wait();
  return named_.must_wait() || (named_.is_contested(name) && await_probe());
}

const SqlEffects* RequestRelay::effects_of(std::string_view name) {
  if (name.empty()) return &unnamed_.effects();
  const Statement* statement = named_.find(name);
  return statement != nullptr ? &statement->effects : &kNoEffects;
}

std::optional<std::string_view> RequestRelay::server_name(std::string_view name) {
  if (name.empty()) {
    unnamed_.put_in_place();
    return name;
  }
  Statement* statement = named_.find(name);
  // A utility statement may contest its own name, or be the ROLLBACK of a failed transaction.
  const bool utility = statement != nullptr && statement->effects.has(effect::kUtility);
  if (!utility && named_.is_contested(name)) return name;
  if (statement == nullptr && !talk_.tracks) {
    talk_.refuse(sqlstate::kProtocolViolation, "prepared statement did not exist");
    return std::nullopt;
  }
  return named_.resolve(name, statement);
}

// EXECUTE has the effects of what it executes.
void RequestRelay::include_executed(SqlEffects& effects) const {
  const std::size_t count = effects.statements.size();
  for (std::size_t i = 0; i < count; ++i) {
    const Statement* executed =
        effects.statements[i].executes ? named_.find(effects.statements[i].name) : nullptr;
    if (executed == nullptr) continue;
    effects.merge(executed->effects);
    if (!executed->effects.setting_arguments.empty()) effects.flags |= effect::kAnySetting;
  }
}

bool RequestRelay::on_query(const Message& message) {
  ReplyQueue& queue = talk_.queue;
  // From PostgreSQL 18, a Query in an unsynced batch can make a later statement fail.
  if (queue.batch_open() && queue.back().role != Role::Prelude && talk_.batches_are_blocks()) {
    talk_.server.spoilt = true;
  }
  if (!talk_.tracks || message.size > talk_.rules->max_session_state) {
    return pass_unread(message, Request::Query);
  }
  if (!message.whole()) return false;
  Reader reader(message.body());
  const std::string_view sql = reader.text();
  if (!reader.ok()) return malformed(message);
  talk_.scan(sql, effects_);
  include_executed(effects_);
  // These are a PREPARE's, whose EXECUTE may follow in the same string.
  if (!effects_.setting_arguments.empty()) effects_.flags |= effect::kAnySetting;
  if (!open(effects_, true)) return false;
  if (!queue.batch_open() && queue.status() == 'E' &&
      state_.may_read_foreign_sequences(effects_.flags)) {
    talk_.refuse(sqlstate::kFeatureNotSupported,
                 "cannot read currval or lastval here; end the failed transaction first, in a "
                 "query of its own");
    return false;
  }
  if (names_statements(effects_)) {
    // A batch of our own keeps a failure to prepare from making the server skip the Query. Its
    // Sync would also end the skipping after a failed prelude, so that must be answered first.
    const bool apart = !queue.batch_open() || queue.back().role == Role::Prelude;
    if (apart && queue.answered() < prelude_end_) return stop_for(Stop::NeedsReplies);
    if (named_.supply_literals(effects_, false, apart ? Role::Literal : Role::Support) && apart) {
      queue.sync(Role::Literal);
    }
  }
  state_.before(effects_, true);
  if (effects_.resets.empty()) {
    pass(message, Request::Query);
  } else {
    send_query_with_restores(sql);
  }
  unnamed_.remove();
  if (effects_.has(effect::kResetsSession)) reset_end_ = queue.sent();
  return true;
}

// RESET returns a direct connection to its startup value, but this server to its own default.
void RequestRelay::send_query_with_restores(std::string_view sql) {
  {
    Writer query(talk_.queue.out(), frontend::kQuery);
    std::size_t copied = 0;
    for (const SqlEffects::Reset& reset : effects_.resets) {
      const std::string restore = restore_sql(talk_.client->startup, reset.name, reset.local);
      if (restore.empty()) continue;
      query.bytes(sql.substr(copied, reset.end - copied)).bytes("; ").bytes(restore);
      copied = reset.end;
    }
    query.text(sql.substr(copied));
  }
  talk_.queue.push({.request = Request::Query, .hides_restore = true});
}

bool RequestRelay::on_parse(const Message& message) {
  if (!talk_.translates) return open(kNoEffects, false) && pass(message, Request::Parse);
  if (message.size > talk_.rules->max_session_state) {
    if (message.body().empty()) return false;
    if (message.body()[0] == '\0') return pass_unread(message, Request::Parse);
    if (!open(kNoEffects, false)) return false;
    named_.fail_for_size();
    talk_.client->unread = message.size - message.bytes.size();
    return true;
  }
  if (!message.whole()) return false;
  Reader reader(message.body());
  const std::string_view name = reader.text();
  const std::string_view fields = reader.rest();
  const std::string_view sql = reader.text();
  reader.bytes(4 * std::size_t{reader.u16()});
  if (!reader.ok() || !reader.rest().empty()) return malformed(message);
  if (!name.empty() && await_name(name)) return stop_for(Stop::NeedsReplies);

  talk_.scan(sql, effects_);
  if (!talk_.tracks) {
    const std::uint32_t kept = effects_.flags & (effect::kUtility | effect::kResetsSession);
    effects_.clear();
    effects_.flags = kept;
  }
  if (!open(effects_, false)) return false;
  // The columns of EXECUTE are looked up when it is parsed.
  if (!effects_.statements.empty()) named_.supply_literals(effects_, true, Role::Support);
  if (name.empty()) {
    pass(message, Request::Parse);
    unnamed_.replace(fields, effects_);
  } else if (const Statement* held = named_.find(name); held && !held->skipped && !talk_.tracks) {
    talk_.refuse("42P05", fmt::format("prepared statement '{}' was already prepared", name));
  } else {
    named_.parse(name, fields, effects_);
  }
  return true;
}

bool RequestRelay::on_bind(const Message& message) {
  if (!talk_.translates) return open(kNoEffects, false) && pass(message, Request::Bind);
  Reader reader(message.body());
  const std::string_view portal = reader.text();
  const std::string_view name = reader.text();
  if (!reader.ok()) {
    return (message.whole() || message.bytes.size() > kMaxNames) && malformed(message);
  }
  if (await_name(name)) return stop_for(Stop::NeedsReplies);

  const SqlEffects* effects = effects_of(name);
  if (!effects->setting_arguments.empty() || !effects->statements.empty()) {
    const bool readable = message.size <= talk_.rules->max_session_state;
    if (readable && !message.whole()) return false;
    effects_ = *effects;
    effects = &effects_;
    include_executed(effects_);
    read_setting_arguments(reader, effects_.setting_arguments, effects_);
    if (!readable) effects_.flags |= effect::kOpaque;
  }
  if (!open(*effects, false)) return false;
  // Supplying every literal closes every copy, so it comes once, before the copy for this Bind.
  if (names_statements(*effects) && !std::exchange(literals_supplied_, true)) {
    named_.supply_literals(*effects, false, Role::Support);
  }
  // A copy of a statement that lists statements would be in its list.
  const bool literal = !name.empty() && effects->has(effect::kListsStatements);
  const auto target = literal ? name : server_name(name);
  if (!target) return stop_for(Stop::NeedsReplies);
  if (talk_.tracks) state_.before(*effects, false);

  resets_session_ = effects->has(effect::kResetsSession);
  restore_.clear();
  for (const SqlEffects::Reset& reset : effects->resets) {
    restore_ = restore_sql(talk_.client->startup, reset.name, reset.local);
  }
  if (name.empty()) return pass(message, Request::Bind);
  ++(*talk_.stats)[Stat::Binds];
  const std::size_t kept_from = message.bytes.size() - reader.rest().size();
  Writer(talk_.queue.out(), frontend::kBind)
      .text(portal)
      .text(*target)
      .promise(message.size - kept_from);
  send(message, kept_from);
  const bool stand_in = router_.in_failed_transaction() && named_.is_contested(*target);
  talk_.queue.push({.request = Request::Bind, .may_meet_stand_in = stand_in});
  return true;
}

bool RequestRelay::on_describe(const Message& message) {
  if (!message.whole()) return false;
  Reader reader(message.body());
  const bool of_statement = reader.byte() == 'S';
  const std::string_view name = read_small_name(reader);
  if (!reader.ok()) return malformed(message);
  if (!of_statement || !talk_.translates) {
    return open(kNoEffects, false) && pass(message, Request::Describe);
  }
  if (await_name(name)) return stop_for(Stop::NeedsReplies);
  const SqlEffects& effects = *effects_of(name);
  if (!open(effects, false)) return false;
  if (!effects.statements.empty()) named_.supply_literals(effects, true, Role::Support);
  const auto target = server_name(name);
  if (!target) return stop_for(Stop::NeedsReplies);
  talk_.queue.describe(Role::Client, *target);
  return true;
}

bool RequestRelay::on_close(const Message& message) {
  if (!message.whole()) return false;
  Reader reader(message.body());
  const bool of_statement = reader.byte() == 'S';
  const bool translated = of_statement && talk_.translates;
  const std::string_view name = read_small_name(reader);
  if (!reader.ok()) return malformed(message);
  // Whatever a contested name holds, it is gone after a Close that nothing can skip.
  if (translated && !name.empty() &&
      (named_.must_wait() || (named_.is_contested(name) && !talk_.queue.empty()))) {
    return stop_for(Stop::NeedsReplies);
  }
  const bool leading = before_transaction();
  if (!open(kNoEffects, false)) return false;
  if (translated && !name.empty()) {
    named_.close(name);
  } else {
    pass(message, Request::Close);
  }
  if (leading) closes_end_ = talk_.queue.sent();
  if (translated && name.empty()) unnamed_.remove();
  if (!of_statement && !name.empty()) state_.on_close_portal();
  return true;
}

bool RequestRelay::on_execute(const Message& message) {
  if (!message.whole() || !open(kNoEffects, false)) return false;
  pass(message, Request::Execute);
  if (std::exchange(resets_session_, false)) reset_end_ = talk_.queue.sent();
  if (!restore_.empty()) talk_.queue.run_aside(Role::Support, std::exchange(restore_, {}));
  return true;
}

bool RequestRelay::on_sync(const Message& message) {
  if (router_.copying_in()) return true;
  talk_.client->awaits_sync = false;
  return open(kNoEffects, true) && pass(message, Request::Sync);
}

}  // namespace cistern
