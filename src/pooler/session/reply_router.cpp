#include "pooler/session/reply_router.h"

#include <fmt/core.h>

#include "pooler/session/sequence_answers.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Replies that say nothing about the state of the conversation, and may be of any size.
bool is_payload(char type) {
  return type == backend::kDataRow || type == frontend::kCopyData || type == backend::kNotice ||
         type == backend::kFunctionResult;
}

// An error's severity and code come first, so this much of one is enough to act on.
constexpr std::size_t kEnoughOfAnError = 64 << 10;

// As PostgreSQL words it. Drivers look at the routine to decide to prepare again.
void write_shape_error(Buffer& out) {
  Writer error(out, backend::kError);
  error.byte('S').text("ERROR").byte('V').text("ERROR");
  error.byte('C').text(sqlstate::kFeatureNotSupported);
  error.byte('M').text("cached plan must not change result type");
  error.byte('R').text("RevalidateCachedQuery").byte('\0');
}

}  // namespace

void ReplyRouter::begin_link() {
  kept_error_.clear();
  query_start_ = transaction_start_ = kNever;
  ignored_syncs_ = 0;
  payload_ = 0;
  if (!notes_.empty()) notes_.clear();
  set_tags_ = hiding_ = 0;
  copying_in_ = holds_ready_ = query_failed_ = withholds_fatal_ = false;
}

void ReplyRouter::start_timing() {
  if (query_start_ == kNever) query_start_ = talk_.now;
  if (transaction_start_ == kNever) transaction_start_ = talk_.now;
}

void ReplyRouter::hide_after(std::size_t ordinal, std::size_t count) {
  notes_.push_back({talk_.queue.sent() - 1, ordinal, count});
}

void ReplyRouter::signal_after(event::Signal signal) {
  notes_.push_back({.request = talk_.queue.sent() - 1, .signal = signal});
}

const ReplyRouter::Note* ReplyRouter::note_for_front() {
  const std::uint64_t front = talk_.queue.answered();
  while (!notes_.empty() && notes_.front().request < front) notes_.pop_front();
  return !notes_.empty() && notes_.front().request == front ? &notes_.front() : nullptr;
}

bool ReplyRouter::ends_own_block(const Message& completion) {
  if (own_block_.ordinal == 0 || own_block_.request != talk_.queue.answered() ||
      Reader(completion.body()).text() != "DO")
    return false;
  return --own_block_.ordinal == 0;
}

std::size_t ReplyRouter::route(std::string_view bytes) {
  const std::size_t written = talk_.to_client->size();
  std::string_view rest = bytes;
  const std::string_view remainder = rest.substr(0, streaming_);
  if (forwarding_) run_ = remainder;
  streaming_ -= remainder.size();
  rest.remove_prefix(remainder.size());
  while (!talk_.broken()) {
    const auto message = peek_message(rest);
    if (!message) break;
    if (!message->valid() || message->size > talk_.rules->max_packet_size) {
      talk_.refuse(sqlstate::kProtocolViolation,
                   "message from the server is malformed or larger than max_packet_size");
      break;
    }
    const bool is_report = message->type == backend::kError || message->type == backend::kNotice;
    if (is_payload(message->type) && role() == Role::Client && hiding_ == 0) {
      payload_ += message->size;
      forward(message->bytes);
    } else if (message->whole() || (is_report && message->bytes.size() >= kEnoughOfAnError)) {
      forwarding_ = false;
      handle(*message);
    } else {
      break;
    }
    streaming_ = message->size - message->bytes.size();
    rest.remove_prefix(message->bytes.size());
  }
  if (talk_.observer != nullptr && !talk_.broken())
    talk_.observer->on_answered(talk_.queue.answered(), talk_.now);
  (*talk_.stats)[Stat::BytesSent] += client_output().size() - written;
  return bytes.size() - rest.size();
}

void ReplyRouter::forward(std::string_view bytes) {
  forwarding_ = true;
  if (run_.data() + run_.size() == bytes.data()) {
    run_ = {run_.data(), run_.size() + bytes.size()};
  } else {
    client_output();
    run_ = bytes;
  }
}

Buffer& ReplyRouter::client_output() {
  talk_.to_client->append(std::exchange(run_, {}));
  return *talk_.to_client;
}

void ReplyRouter::handle(const Message& message) {
  const Role owner = role();
  const auto malformed = [this] {
    talk_.refuse(sqlstate::kProtocolViolation, "message from the server is malformed");
  };
  const bool shown = owner == Role::Client;
  switch (message.type) {
    case backend::kReady:
      return message.body().size() == 1 ? on_ready(head_start_.on_ready(message.body()[0]))
                                        : malformed();
    case backend::kError: return on_error(message);
    case backend::kParameterStatus: {
      Reader reader(message.body());
      const std::string_view name = reader.text();
      const std::string_view value = reader.text();
      return reader.ok() ? talk_.server.reported.set(name, value) : malformed();
    }
    case backend::kNotification: return on_notification(message);
    case backend::kNotice:
      state_.inquiry().probe().on_notice(error_field(message.body(), 'M'));
      return state_.sequences().on_notice(error_field(message.body(), 'M'));
    case backend::kDataRow:
      if (owner == Role::Probe) state_.inquiry().probe().on_row(message.body());
      if (owner == Role::Lookup) resolver_.on_row(message.body());
      return;
    case backend::kParameterDescription:
    case backend::kRowDescription:
    case backend::kNoData: on_description(message); break;
    case backend::kCommandComplete:
      if (hiding_ > 0) {
        --hiding_;
        return;
      }
      if (ends_own_block(message)) return;
      if (shown) forward(message.bytes);
      observe_result(message);
      return on_command_complete(message);
    case backend::kEmptyQuery:
    case backend::kPortalSuspended:
      observe_result(message);
      finish(Request::Execute);
      break;
    case backend::kParseComplete: finish(Request::Parse); break;
    case backend::kBindComplete: finish(Request::Bind); break;
    case backend::kCloseComplete: finish(Request::Close); break;
    case backend::kCopyInResponse:
    case backend::kCopyBothResponse: on_copy_in(); break;
    default: break;
  }
  if (shown && hiding_ == 0) forward(message.bytes);
}

void ReplyRouter::observe_result(const Message& message) {
  if (talk_.observer == nullptr || role() != Role::Client) return;
  talk_.observer->on_result(message, talk_.queue.answered(), std::exchange(payload_, 0));
}

// Replies inside a simple Query finish nothing; its ReadyForQuery does.
void ReplyRouter::finish(Request request) {
  ReplyQueue& queue = talk_.queue;
  if (queue.empty() || queue.front().request != request) return;
  settle(queue.front());
  if (queue.answered() + 1 == fence_) spare_readies_ = 0;
  queue.pop();
  on_drained();  // a probe in the middle of the client's batch has no Sync
}

void ReplyRouter::on_drained() {
  if (!talk_.queue.empty()) return;
  if (resolver_.looking_up()) {
    resolver_.on_answered();
  } else if (state_.inquiry().probe().running()) {
    state_.inquiry().on_answered();
  }
}

// Until a prelude has run, the server may still listen for its last client.
void ReplyRouter::on_notification(const Message& message) {
  if (role() == Role::Prelude || role() == Role::Lookup) return;
  if (!state_.should_forward(message.body())) return;
  Reader reader(message.body());
  if (reader.u32() != talk_.server.pid || talk_.client->pid == 0) return forward(message.bytes);
  Writer(client_output(), backend::kNotification).u32(talk_.client->pid).bytes(reader.rest());
}

void ReplyRouter::settle(const Expected& expected) {
  if (expected.changes_named) named_.confirm();
  if (expected.changes_unnamed) unnamed_.settle(UnnamedStatement::Outcome::Done);
}

void ReplyRouter::on_description(const Message& message) {
  if (talk_.queue.empty()) return;
  const Expected& expected = talk_.queue.front();
  if (expected.request != Request::Describe) return;
  if (expected.changes_named) named_.describe(message);
  if (message.type != backend::kParameterDescription) finish(Request::Describe);
}

void ReplyRouter::on_command_complete(const Message& message) {
  ignored_syncs_ = 0;
  copying_in_ = failed_ = false;
  if (role() == Role::Client) {
    const std::string_view tag = Reader(message.body()).text();
    state_.on_command_tag(tag);
    if (head_start_.on_command_complete()) hiding_ = SIZE_MAX;
    if (const Note* note = notes_.empty() ? nullptr : note_for_front()) {
      if (note->signal) talk_.events.emplace_back(*note->signal);
      if ((tag == "SET" || tag == "RESET") && ++set_tags_ == note->ordinal) {
        hiding_ = note->hidden;
        notes_.pop_front();
      }
    }
  }
  finish(Request::Execute);
}

void ReplyRouter::on_copy_in() {
  ReplyQueue& queue = talk_.queue;
  copying_in_ = true;
  for (auto number = queue.answered() + 1; number < queue.sent() && copying_in_; ++number) {
    Request& request = queue.at(number).request;
    if (request == Request::CopyEnd) {
      request = Request::Ignored;  // a second COPY in the same Query has an end of its own
      copying_in_ = false;
    } else if (request == Request::Sync) {
      request = Request::Ignored;
      ++ignored_syncs_;
    }
  }
  if (ignored_syncs_ > 0 && queue.front().request == Request::Execute &&
      queue.back().request == Request::Ignored) {
    queue.set_batch_open(true);
  }
}

void ReplyRouter::on_error(const Message& message) {
  if (is_fatal(message.body())) {
    // A server does not end while it commits, so a direct connection has its whole reply first.
    if (head_start_.is_scrubbing() && head_start_.on_error()) on_ready(head_start_.on_ready('I'));
    said_fatal_ = true;
    if (talk_.observer != nullptr)
      talk_.observer->on_error(error_field(message.body(), 'C'), talk_.queue.answered());
    if (!withholds_fatal_ || !message.whole()) return forward(message.bytes);
    fatal_ = message.body();
    return;
  }
  if (head_start_.on_error()) return;
  const std::string_view code = error_field(message.body(), 'C');
  report_error(message, code);
  if (talk_.queue.empty() || talk_.refusal) return;
  if (role() != Role::Probe && role() != Role::Lookup) state_.on_error(code);
  hiding_ = 0;
  copying_in_ = false;
  query_failed_ = true;
  spare_readies_ += std::exchange(ignored_syncs_, 0);
  const Request failed = talk_.queue.front().request;
  if (failed == Request::Query || failed == Request::Sync) return;
  skip_to_sync();
  if (talk_.setback != Setback::None) talk_.client->awaits_sync = false;
  on_drained();
}

void ReplyRouter::report_error(const Message& message, std::string_view code) {
  switch (role()) {
    case Role::Lookup: return resolver_.on_error(code);
    case Role::Probe:
      state_.inquiry().probe().on_error(code, error_field(message.body(), 'M'));
      // Inside the client's transaction, it has failed that.
      return talk_.queue.batch_open() ? forward(message.bytes) : void();
    case Role::Literal:
      // A Query of ours that met a failed transaction is the cause of nothing.
      if (message.whole() &&
          (code != sqlstate::kFailedTransaction || talk_.queue.front().request != Request::Query)) {
        kept_error_ = message.bytes;
      }
      return;
    case Role::ShapeChanged: return write_shape_error(client_output());
    case Role::StateLimit:
      return write_error(
          client_output(), "ERROR", sqlstate::kProgramLimitExceeded,
          fmt::format("prepared statements would exceed max_session_state ({} bytes)",
                      talk_.rules->max_session_state));
    case Role::Prelude:
      if (code == sqlstate::kQueryCanceled && state_.preparation().movable()) {
        talk_.setback = Setback::Cancelled;
      } else if (state_.preparation().on_prelude_error(code)) {
        talk_.setback = Setback::Retry;
      } else {
        talk_.refuse(code, std::string(error_field(message.body(), 'M')));
      }
      return;
    case Role::Client:
    case Role::Support: return report_client_error(message, code);
  }
}

void ReplyRouter::report_client_error(const Message& message, std::string_view code) {
  payload_ = 0;
  if (talk_.observer != nullptr) {
    if (const auto own = talk_.observer->on_error(code, talk_.queue.answered()))
      return write_error(client_output(), "ERROR", own->code, own->message);
  }
  if (const Note* note = note_for_front(); note != nullptr && note->signal && code == "22012") {
    return write_error(client_output(), "ERROR", sqlstate::kInsufficientPrivilege,
                       note->signal->terminates ? "permission denied to terminate process"
                                                : "permission denied to cancel query");
  }
  if (const auto name = unread_sequence(code, error_field(message.body(), 'M'))) {
    return write_error(
        client_output(), "ERROR", sqlstate::kNotInPrerequisiteState,
        fmt::format("currval of sequence \"{}\" is not yet defined in this session", *name));
  }
  if (code == sqlstate::kFeatureNotSupported && talk_.translates &&
      error_field(message.body(), 'R') == "RevalidateCachedQuery") {
    named_.distrust_copies();
  }
  // The server counts a Bind's parameters before it looks at the transaction.
  if (code == sqlstate::kProtocolViolation && !talk_.queue.empty() &&
      talk_.queue.front().may_meet_stand_in) {
    return write_error(
        client_output(), "ERROR", sqlstate::kFailedTransaction,
        "current transaction is aborted, commands ignored until end of transaction block");
  }
  // What could not be prepared is missing, or has failed the transaction: give the first cause.
  if (!kept_error_.empty() &&
      (code == sqlstate::kUnknownStatement || code == sqlstate::kFailedTransaction)) {
    client_output().append(kept_error_);
  } else {
    forward(message.bytes);
  }
}

// After an error in the extended protocol the server drops everything up to a Sync, even one that
// the client has yet to send.
void ReplyRouter::skip_to_sync() {
  ReplyQueue& queue = talk_.queue;
  auto outcome = UnnamedStatement::Outcome::Failed;
  const std::uint64_t failed = queue.answered();
  std::size_t changes = 0;
  for (; !queue.empty() && queue.front().request != Request::Sync; queue.pop()) {
    if (queue.front().changes_named) ++changes;
    if (queue.front().changes_unnamed) unnamed_.settle(outcome);
    outcome = UnnamedStatement::Outcome::Skipped;
  }
  named_.undo(failed, changes);
  unnamed_.undo(failed);
  if (queue.empty()) {
    queue.set_batch_open(true);
    talk_.client->awaits_sync = true;
  }
}

void ReplyRouter::on_ready(char status) {
  ReplyQueue& queue = talk_.queue;
  const Role owner = role();
  const bool failed = std::exchange(query_failed_, false);
  const bool is_part = !queue.empty() && queue.front().continues;
  if (!queue.empty() &&
      (queue.front().request == Request::Query || queue.front().request == Request::Sync)) {
    settle(queue.front());
    queue.pop();
  } else if (spare_readies_ > 0) {
    --spare_readies_;
    talk_.client->awaits_sync = false;
    if (queue.empty()) queue.set_batch_open(false);
    return write_ready(client_output(), status);
  } else {
    return talk_.refuse(sqlstate::kProtocolViolation, "unexpected ReadyForQuery from the server");
  }
  queue.set_status(status);
  failed_ = status == 'E';
  set_tags_ = hiding_ = 0;
  if (owner != Role::Client) return on_drained();

  if (status != 'I' && talk_.mode == PoolMode::Statement) {
    return talk_.refuse(sqlstate::kProtocolViolation,
                        "transaction blocks not allowed in statement pooling mode");
  }
  kept_error_.clear();
  Buffer& out = client_output();
  state_.on_ready(status, !is_part || failed);
  if (is_part && !failed) return;
  if (is_part) talk_.query_sent = std::string_view::npos;  // the rest is dropped
  count_ready(status);
  holds_ready_ = queue.idle() && state_.involves_channels();
  if (!holds_ready_) write_ready(out, status);
}

void ReplyRouter::count_ready(char status) {
  Stats& stats = *talk_.stats;
  ++stats[Stat::Queries];
  if (talk_.client->tls) ++stats[Stat::TlsQueries];
  stats.observe(Stat::QueryTime, elapsed(std::exchange(query_start_, kNever), talk_.now));
  if (status == 'I') {
    ++stats[Stat::Transactions];
    stats.observe(Stat::TransactionTime,
                  elapsed(std::exchange(transaction_start_, kNever), talk_.now));
  }
  if (!talk_.queue.drained()) start_timing();
}

bool ReplyRouter::fail_requests(const Refusal& error) {
  static const Refusal aborted{
      std::string(sqlstate::kFailedTransaction),
      "current transaction is aborted, commands ignored until end of transaction block"};
  bool told = false;
  const auto play = [this](auto write) {
    Buffer reply;
    write(reply);
    route(reply.view());
  };
  while (!talk_.queue.empty() && !talk_.broken()) {
    if (!query_failed_) {
      const Refusal& its = told ? aborted : error;
      told |= role() != Role::Client || talk_.queue.front().request != Request::Close;
      play([&](Buffer& out) { write_error(out, "ERROR", its.code, its.message); });
    }
    if (!talk_.queue.empty()) play([](Buffer& out) { write_ready(out, 'E'); });
  }
  return told;
}

void ReplyRouter::send_fence() {
  talk_.queue.close(Role::Support, "_cistern_fence");
  fence_ = talk_.queue.sent();
  talk_.queue.sync(Role::Support);
}

}  // namespace cistern
