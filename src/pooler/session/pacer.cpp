#include "pooler/session/pacer.h"

namespace cistern {

void Pacer::begin_link() {
  unanswered_.clear();
  bound_reset_ = false;
  resume();
}

bool Pacer::stop_for(Stop reason) {
  stop_ = reason;
  if (reason != Stop::NeedsBytes) talk_.queue.flush();
  return false;
}

bool Pacer::admits(const Message& message) {
  constexpr std::size_t kMostUnanswered = 64 << 10;
  if (!in_prelude()) unanswered_.clear();
  can_keep_ = message.whole() && unanswered_.size() + message.size <= kMostUnanswered;
  if (awaits_prelude()) return wait();
  if (message.type == frontend::kTerminate) return stop_for(Stop::Terminate);
  return head_start_.before(message) ? wait() : true;
}

// A batch waits for a probe. It also waits for the prelude of the batch before it: a failed prelude
// stops the server only up to the next Sync.
bool Pacer::admits_request(const Message& message) {
  const ReplyQueue& queue = talk_.queue;
  if (!queue.batch_open() && !router_.copying_in() &&
      (state_.probing() || router_.holds_ready() || in_prelude() ||
       (talk_.query_sent > 0 && !queue.empty()) ||
       (queue.idle() && (inquiry_.wants_probe() || router_.needs_fence())))) {
    return wait();
  }
  const bool ends_batch = message.type == frontend::kSync && queue.batch_open();
  return queue.answered() < reset_end_ && !ends_batch ? wait() : true;
}

void Pacer::note_taken(const Message& message) {
  if (in_prelude()) unanswered_.append(message.bytes);
  if (const auto replies = head_start_.after_request(); !replies.empty()) router_.route(replies);
}

// A Close begins no transaction, and DISCARD ALL ends its own, even in the middle of a batch.
bool Pacer::before_transaction() const {
  const ReplyQueue& queue = talk_.queue;
  return queue.idle() || queue.sent() == closes_end_ ||
         (state_.discarded() && queue.empty() && queue.sent() == reset_end_);
}

bool Pacer::open(const SqlEffects& effects, bool simple, std::string_view query) {
  if (awaits_statements(effects)) return wait();
  if (!ready_server(effects, simple, can_keep_ ? query : std::string_view())) return false;
  if (preparation_.await_leaving(effects)) return wait();
  preparation_.restore_startup_values(effects, simple);
  router_.start_timing();
  return true;
}

bool Pacer::open_without_sql(bool simple) {
  if (!ready_server(kNoEffects, simple, {})) return false;
  router_.start_timing();
  return true;
}

bool Pacer::ready_server(const SqlEffects& effects, bool simple, std::string_view query) {
  const ReplyQueue& queue = talk_.queue;
  if (before_transaction()) {
    if (!begin_transaction(effects, simple, query)) return false;
  } else if (!queue.batch_open() && !queue.empty() && preparation_.must_drain(effects, simple)) {
    return wait();
  }
  return preparation_.await_reopening() ? wait() : true;
}

bool Pacer::begin_transaction(const SqlEffects& effects, bool simple, std::string_view query) {
  ReplyQueue& queue = talk_.queue;
  if (queue.idle() && preparation_.turns_down(effects)) return stop_for(Stop::NeedsOtherServer);
  if (head_start_.is_open()) return take_head_start(effects, query);
  if (in_prelude() && preparation_.needs_prelude(effects, simple)) return wait();
  const std::uint64_t start = queue.sent();
  preparation_.prepare_server(effects, simple, query);
  if (talk_.broken()) return false;
  state_.begin_transaction();
  if (queue.sent() != start) prelude_end_ = queue.sent();
  preparation_.verify_catalog();
  if (restores_in_place()) queue.flush();  // a cancel waits for its end
  return awaits_prelude() ? wait() : true;
}

bool Pacer::take_head_start(const SqlEffects& effects, std::string_view query) {
  if (query.empty() || !preparation_.is_ready_for(effects)) {
    head_start_.undo();
    return wait();
  }
  head_start_.take();
  state_.begin_transaction();
  return true;
}

// A failed transaction cannot be asked, so there a request goes to the server's literal as it is.
bool Pacer::awaits_probe() {
  if (!talk_.queue.empty()) return true;
  if (router_.in_failed_transaction() || !inquiry_.wants_probe()) return false;
  inquiry_.send_probe();
  return true;
}

bool Pacer::awaits_statement(std::string_view name) {
  return named_.must_wait() || (named_.is_contested(name) && awaits_probe());
}

bool Pacer::awaits_statements(const SqlEffects& effects) {
  return names_statements(effects) &&
         (named_.must_wait() || (named_.any_contested(effects) && awaits_probe()));
}

bool Pacer::awaits_capture(const SqlEffects& effects) {
  if (!state_.sequences().must_capture_before(effects)) return false;
  if (!talk_.queue.empty()) return true;
  if (router_.in_failed_transaction() || !inquiry_.wants_probe()) return false;
  inquiry_.send_capture(effects);
  return true;
}

}  // namespace cistern
