#include "pooler/session/request_stream.h"

namespace cistern {

void RequestStream::begin_link() {
  left_ = 0;
  long_sql_.reset();
}

std::size_t RequestStream::resume(std::string_view bytes) {
  const std::string_view part = bytes.substr(0, left_);
  talk_.queue.out().append(part);
  left_ -= part.size();
  if (long_sql_) scan_long(part);
  return part.size();
}

// What SQL that is too long to hold does is known only when it has passed.
bool RequestStream::pass_long(const Message& message, Request request) {
  static const SqlEffects kUnread{.flags = effect::kAnySequence | effect::kDynamicSql};
  if (!pacer_.open(talk_.tracks ? kUnread : kNoEffects, false)) return false;
  if (talk_.tracks) {
    state_.before(kUnread, {}, request == Request::Query);
    long_sql_.emplace(talk_.dialect());
    long_request_ = request;
  }
  pass(message, request);
  unnamed_.remove();
  if (long_sql_) scan_long(message.body().substr(request == Request::Parse ? 1 : 0));
  return true;
}

void RequestStream::scan_long(std::string_view bytes) {
  long_sql_->feed(bytes);
  if (left_ > 0) return;
  SqlEffects scanned = std::exchange(long_sql_, std::nullopt)->finish();
  state_.set_long_statement(long_request_ == Request::Parse);
  if (long_request_ == Request::Parse) return unnamed_.set_effects(std::move(scanned));
  const SqlEffects& effects = *resolver_.resolve({.scanned = scanned, .may_wait = false});
  resolver_.note_running(effects, {});
  state_.note(effects, {});
  state_.sequences().note_advances(effects);
}

}  // namespace cistern
