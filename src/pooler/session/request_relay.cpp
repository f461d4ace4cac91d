#include "pooler/session/request_relay.h"

#include <fmt/core.h>

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// The name in a Describe or Close, cut to what a server takes there. Only its start is significant.
std::string_view read_small_name(Reader& reader) {
  return reader.text().substr(0, kMaxSmallMessage - kHeaderSize - 2);
}

// The functions that drivers call by their OIDs, which are those of large objects.
bool is_large_object_call(std::uint32_t oid) {
  return (oid >= 952 && oid <= 958) || (oid >= 3170 && oid <= 3172) || oid == 715 || oid == 964 ||
         oid == 1004;
}

}  // namespace

void RequestRelay::begin_link() {
  sender_.begin_link();
  pacer_.begin_link();
  stream_.begin_link();
  untracked_.begin_link();
  literals_supplied_ = false;
}

std::size_t RequestRelay::relay(std::string_view bytes, SqlEffects* first_scan) {
  pacer_.resume();
  std::string_view rest = bytes;
  while (!rest.empty() && !talk_.broken()) {
    if (stream_.left() > 0) {
      rest.remove_prefix(stream_.resume(rest));
      continue;
    }
    if (std::size_t& unread = talk_.client->unread; unread > 0) {
      const std::size_t dropped = std::min(unread, rest.size());
      unread -= dropped;
      rest.remove_prefix(dropped);
      continue;
    }
    const auto message = peek_message(rest);
    if (!message) break;
    first_scan_ = rest.size() == bytes.size() ? first_scan : nullptr;
    following_ = rest.substr(message->bytes.size());
    talk_.refusal = check_request(*message, *talk_.rules);
    if (talk_.refusal || !dispatch(*message)) break;
    rest.remove_prefix(message->bytes.size());
    literals_supplied_ = false;
    resolver_.end_request();
    pacer_.note_taken(*message);
  }
  return bytes.size() - rest.size();
}

bool RequestRelay::dispatch(const Message& message) {
  if (talk_.query_sent == std::string_view::npos) {
    talk_.query_sent = 0;
    return true;
  }
  if (!pacer_.admits(message)) return false;
  switch (message.type) {
    case frontend::kCopyDone:
    case frontend::kCopyFail:
      if (!router_.copying_in()) talk_.queue.push({Request::CopyEnd});
      router_.end_copy_in();
      [[fallthrough]];
    case frontend::kCopyData:
    case frontend::kFlush: stream_.send(message); return true;
    default: break;
  }
  if (talk_.client->awaits_sync && message.type != frontend::kSync) {
    talk_.client->unread = message.size - message.bytes.size();
    return true;
  }
  if (!pacer_.admits_request(message)) return false;
  return talk_.observer != nullptr ? begin_observed(message, *talk_.observer)
                                   : begin_request(message);
}

bool RequestRelay::begin_observed(const Message& message, StatementObserver& observer) {
  using enum StatementObserver::Verdict;
  const auto verdict = observer.before_request(message);
  if (verdict == Ignore) return begin_request(message);
  if (verdict == NeedsBytes) return false;
  const std::uint64_t first = talk_.queue.sent();
  const bool blocks = verdict == Block && talk_.query_sent == 0;
  // An earlier batch may yet turn out to have closed the statement.
  if (blocks && message.type == frontend::kBind && unnamed_.may_exist() && !talk_.queue.empty()) {
    return pacer_.wait();
  }
  if (!(blocks ? fail_on_server(message) : begin_request(message))) return false;
  observer.after_request(message, {first, talk_.queue.sent(), blocks}, talk_.now);
  return true;
}

// The server is sent a syntax error instead, so that the transaction and the batch fail as they
// would after any other.
bool RequestRelay::fail_on_server(const Message& message) {
  constexpr std::string_view kNoSql = "blocked by the pooler";
  const bool simple = message.type == frontend::kQuery;
  if (!pacer_.open_without_sql(simple)) return false;
  simple ? talk_.queue.query(Role::Client, kNoSql)
         : talk_.queue.parse(Role::Client, "_cistern_blocked", kNoSql);
  if (simple && talk_.translates) unnamed_.remove();
  talk_.client->unread = message.size - message.bytes.size();
  return true;
}

bool RequestRelay::begin_request(const Message& message) {
  switch (message.type) {
    case frontend::kQuery: return on_query(message);
    case frontend::kParse: return on_parse(message);
    case frontend::kBind: return on_bind(message);
    case frontend::kDescribe: return on_describe(message);
    case frontend::kClose: return on_close(message);
    case frontend::kExecute: return on_execute(message);
    case frontend::kSync: return on_sync(message);
    default: return on_function_call(message);
  }
}

void RequestRelay::scan(std::string_view sql) {
  first_scan_ != nullptr ? std::swap(scanned_, *first_scan_) : talk_.scan(sql, scanned_);
}

bool RequestRelay::malformed(const Message& message) {
  talk_.refuse(sqlstate::kProtocolViolation,
               fmt::format("invalid format of a message of type '{}'", message.type));
  return false;
}

bool RequestRelay::on_function_call(const Message& message) {
  constexpr std::uint32_t kSetConfig = 2078;
  constexpr std::uint32_t kSetSeed = 1599;
  if (message.body().size() < 4 && !message.whole()) return false;
  const std::uint32_t oid = Reader(message.body()).u32();
  scanned_.clear();
  if (talk_.tracks)
    scanned_.flags = is_large_object_call(oid) ? effect::kRunsCode : effect::kOpaque;
  if (talk_.tracks && (oid == kSetConfig || oid == kSetSeed))
    scanned_.flags |= effect::kUntraceable;
  if (!pacer_.open(scanned_, false)) return false;
  if (talk_.tracks)
    state_.before(*resolver_.resolve({.scanned = scanned_, .may_wait = false}), {}, false);
  return stream_.pass(message, Request::Query);
}

bool RequestRelay::awaits_name(std::string_view name) {
  return name.empty() ? unnamed_.must_wait() : pacer_.awaits_statement(name);
}

RequestRelay::Target RequestRelay::target_of(std::string_view name) {
  if (name.empty()) return {unnamed_.effects(), talk_.tracks ? unnamed_.fields() : ""};
  const Statement* statement = named_.find(name);
  static const SqlEffects kUnknown{.flags = effect::kOpaque};
  if (statement == nullptr) {
    return {talk_.server.baseline.has_statement(name) ? kUnknown : kNoEffects};
  }
  return {statement->effects, *statement->definition, statement->resolved_types};
}

// Null if the request must wait.
const SqlEffects* RequestRelay::resolve(const EffectResolver::Request& request) {
  if (!talk_.tracks) return &kNoEffects;
  // EXECUTE does what its statement does, so it must be known which that is.
  const SqlEffects* effects =
      pacer_.awaits_statements(request.scanned) ? nullptr : resolver_.resolve(request);
  if (effects == nullptr) pacer_.wait();
  if (effects != nullptr && talk_.client->rare().rereads &&
      !resolver_.is_repeatable(request.scanned)) {
    talk_.refuse(sqlstate::kConnectionFailure, "server conn crashed?");
    return nullptr;
  }
  return effects;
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

// In a failed transaction nothing can be prepared or discarded for the statements that follow the
// one that ends it. So that one goes first, alone. Returns whether it has been sent.
bool RequestRelay::split_query(std::string_view sql) {
  SqlLexer lexer(sql, talk_.standard_strings());
  Token token = lexer.next();
  if (!token.is("rollback") && !token.is("abort") && !token.is("commit") && !token.is("end"))
    return false;
  while (token && !token.is(';')) token = lexer.next();
  if (!token) return false;
  static const SqlEffects kEnding{.flags = effect::kEnds | effect::kUtility};
  state_.before(kEnding, {}, true);
  talk_.query_sent = token.text.end() - sql.begin();
  Writer(talk_.queue.out(), frontend::kQuery).text(sql.substr(0, talk_.query_sent));
  talk_.queue.push({.request = Request::Query, .continues = true});
  router_.start_timing();
  return true;
}

bool RequestRelay::on_query(const Message& message) {
  ReplyQueue& queue = talk_.queue;
  // From PostgreSQL 18, a Query in an unsynced batch can make a later statement fail.
  if (queue.in_clients_batch() && talk_.batches_are_blocks()) {
    talk_.server.tainted = true;
  }
  if (!talk_.tracks) {
    if (!untracked_.pass_sql(message, Request::Query)) return false;
    if (talk_.translates) unnamed_.remove();
    return true;
  }
  if (message.size > talk_.rules->max_session_state)
    return stream_.pass_long(message, Request::Query);
  if (!message.whole()) return false;
  Reader reader(message.body());
  const std::string_view sql = reader.text().substr(talk_.query_sent);
  if (!reader.ok()) return malformed(message);
  scan(sql);
  const SqlEffects* resolved = resolve({scanned_, sql});
  if (resolved == nullptr) return false;
  const SqlEffects& effects = *resolved;
  if (effects.has(effect::kEnds) && !queue.batch_open() && talk_.query_sent == 0 &&
      (names_statements(effects) ||
       effects.has(effect::kSequences | effect::kReadsSequence | effect::kCodeReadsSequence))) {
    if (!queue.empty() ||
        (queue.status() == 'E' && (state_.preparation().await_reopening() || split_query(sql)))) {
      return pacer_.wait();
    }
  }
  if (pacer_.awaits_capture(effects)) return pacer_.wait();
  const bool is_all = talk_.query_sent == 0 && reader.rest().empty();
  if (!pacer_.open(effects, true, is_all ? sql : std::string_view())) return false;
  if (names_statements(effects)) {
    // A batch of our own keeps a failure to prepare from making the server skip the Query. Its
    // Sync would also end the skipping after a failed prelude, so that must be answered first.
    const bool apart = !queue.in_clients_batch();
    if (apart && pacer_.in_prelude()) return pacer_.wait();
    if (named_.supply_literals(effects, false, apart ? Role::Literal : Role::Support) && apart) {
      queue.sync(Role::Literal);
    }
  }
  const bool is_part = std::exchange(talk_.query_sent, 0) > 0;
  if (head_start_.is_taken()) {
    state_.before(effects, sql, true);
    queue.push({Request::Query});
  } else if (effects.has(effect::kEnds) && is_all && following_.empty() &&
             head_start_.consider(sql) && state_.can_be_scrubbed()) {
    state_.before(effects, sql, true);
    head_start_.send(sql);
  } else {
    sender_.send_query(sql, effects, is_part ? std::string_view() : message.bytes);
  }
  unnamed_.remove();
  state_.set_long_statement(false);
  if (effects.has(effect::kResetsSession)) pacer_.note_reset();
  return true;
}

bool RequestRelay::on_parse(const Message& message) {
  if (!talk_.translates) return untracked_.pass_sql(message, Request::Parse);
  if (message.size > talk_.rules->max_session_state) {
    if (message.body().empty()) return false;
    if (message.body()[0] == '\0') return stream_.pass_long(message, Request::Parse);
    if (!pacer_.open_without_sql(false)) return false;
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
  if (!name.empty() && awaits_name(name)) return pacer_.wait();

  scan(sql);
  // The Parse decides the server, and which will do can depend on the values.
  const auto values = next_bind_of(name, following_);
  const SqlEffects* effects = resolve({.scanned = scanned_,
                                       .sql = sql,
                                       .bind = values,
                                       .lacks_values = !values,
                                       .types = fields.substr(sql.size() + 1)});
  if (effects == nullptr || !pacer_.open(*effects, false)) return false;
  state_.note_parsing(*effects);
  // The columns of EXECUTE are looked up when it is parsed.
  if (!effects->statements.empty()) named_.supply_literals(scanned_, true, Role::Support);
  if (!talk_.tracks && scanned_.has(effect::kAffectsDatabase)) sender_.announce(sql);
  if (name.empty()) {
    stream_.pass(message, Request::Parse);
    unnamed_.replace(fields, scanned_);
    state_.set_long_statement(false);
  } else if (const Statement* held = named_.find(name); held && !held->skipped && !talk_.tracks) {
    talk_.refuse("42P05", fmt::format("prepared statement '{}' was already prepared", name));
  } else {
    named_.parse(name, fields, scanned_);
  }
  return true;
}

bool RequestRelay::on_bind(const Message& message) {
  if (!talk_.translates) return untracked_.pass_bind(message);
  Reader reader(message.body());
  const std::string_view portal = reader.text();
  const std::string_view name = reader.text();
  if (!reader.ok()) {
    return (message.whole() || message.bytes.size() > kMaxNames) && malformed(message);
  }
  if (awaits_name(name)) return pacer_.wait();

  const Target bound = target_of(name);
  const std::string_view sql = sql_of(bound.fields);
  const bool readable = message.size <= talk_.rules->max_session_state;
  const auto values = message.whole() ? std::optional(reader.rest()) : std::nullopt;
  const std::string_view types = !bound.types.empty() || bound.fields.empty()
                                     ? bound.types
                                     : bound.fields.substr(sql.size() + 1);
  const SqlEffects* effects = resolve({.scanned = bound.scanned,
                                       .sql = sql,
                                       .bind = values,
                                       .lacks_values = !values,
                                       .types = types});
  if (effects == nullptr) return false;
  if (!values && (effects->has(effect::kDynamicSql | effect::kNamesProcess | effect::kMovesNames |
                               effect::kUntraceable) ||
                  !effects->setting_arguments.empty())) {
    if (readable) return false;
    if (!effects->setting_arguments.empty()) state_.note({.flags = effect::kUntraceable}, sql);
  }
  if (pacer_.awaits_capture(*effects)) return pacer_.wait();
  if (!pacer_.open(*effects, false)) return false;
  // Supplying every literal closes every copy, so it comes once, before the copy for this Bind.
  if (names_statements(*effects) && !std::exchange(literals_supplied_, true)) {
    named_.supply_literals(*effects, false, Role::Support);
  }
  // A copy of a statement that lists statements would be in its list.
  const bool literal = !name.empty() && effects->has(effect::kListsStatements);
  auto target = literal ? name : server_name(name);
  if (!target) return pacer_.wait();
  pacer_.note_bound(bound.scanned);
  if (talk_.tracks) {
    target = sender_.before_bind(sql, types, *effects, values).value_or(*target);
    if (declares_users_type(bound.fields)) state_.note({.flags = effect::kRunsCode}, {});
    if (name.empty()) state_.set_long_statement(false);
  }
  if (target->empty()) return stream_.pass(message, Request::Bind);
  ++(*talk_.stats)[Stat::Binds];
  const std::size_t kept_from = message.bytes.size() - reader.rest().size();
  Writer(talk_.queue.out(), frontend::kBind)
      .text(portal)
      .text(*target)
      .promise(message.size - kept_from);
  stream_.send(message, kept_from);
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
    return pacer_.open_without_sql(false) && stream_.pass(message, Request::Describe);
  }
  if (awaits_name(name)) return pacer_.wait();
  const Target described = target_of(name);
  const SqlEffects* effects = resolve(
      {.scanned = described.scanned, .sql = sql_of(described.fields), .lacks_values = true});
  if (effects == nullptr || !pacer_.open(*effects, false)) return false;
  state_.note_parsing(*effects);
  if (!effects->statements.empty()) named_.supply_literals(described.scanned, true, Role::Support);
  const auto target = server_name(name);
  if (!target) return pacer_.wait();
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
    return pacer_.wait();
  }
  const bool leading = pacer_.before_transaction();
  if (!pacer_.open_without_sql(false)) return false;
  if (translated && !name.empty()) {
    named_.close(name);
  } else {
    stream_.pass(message, Request::Close);
  }
  if (leading) pacer_.note_leading_close();
  if (translated && name.empty()) unnamed_.remove();
  if (!of_statement && !name.empty()) state_.on_close_portal();
  return true;
}

bool RequestRelay::on_execute(const Message& message) {
  if (!message.whole() || !pacer_.open_without_sql(false)) return false;
  const Request last = talk_.queue.back().request;
  if (!message.body().starts_with('\0') || (last != Request::Bind && last != Request::Describe))
    state_.sequences().note_resumed_portal();
  stream_.pass(message, Request::Execute);
  pacer_.note_executed();
  sender_.after_execute();
  return true;
}

bool RequestRelay::on_sync(const Message& message) {
  if (router_.copying_in()) return true;
  talk_.client->awaits_sync = false;
  return pacer_.open_without_sql(true) && stream_.pass(message, Request::Sync);
}

}  // namespace cistern
