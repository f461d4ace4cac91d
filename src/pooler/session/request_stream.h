#pragma once

#include "pooler/session/pacer.h"
#include "pooler/sql/long_sql.h"

namespace cistern {

// Copies a request to the server as its bytes arrive, whatever its size.
class RequestStream {
 public:
  RequestStream(Conversation& talk, UnnamedStatement& unnamed, EffectResolver& resolver,
                StateTracker& state, Pacer& pacer)
      : talk_(talk), unnamed_(unnamed), resolver_(resolver), state_(state), pacer_(pacer) {}

  void begin_link();

  // Sends what has arrived of a message, from this offset on.
  void send(const Message& message, std::size_t from = 0) {
    talk_.queue.out().append(message.bytes.substr(from));
    left_ = message.size - message.bytes.size();
  }
  // Sends it and expects its reply. Returns true.
  bool pass(const Message& message, Request request) {
    send(message);
    talk_.queue.push({request});
    return true;
  }
  // The same for a Query or an unnamed Parse that is too long to hold. Returns whether it could go.
  bool pass_long(const Message& message, Request request);

  // Bytes of it that are still to come.
  std::size_t left() const { return left_; }
  // Sends as many of those as there are, and returns how many.
  std::size_t resume(std::string_view bytes);

 private:
  void scan_long(std::string_view bytes);

  Conversation& talk_;
  UnnamedStatement& unnamed_;
  EffectResolver& resolver_;
  StateTracker& state_;
  Pacer& pacer_;

  std::size_t left_ = 0;
  std::optional<LongSql> long_sql_;
  Request long_request_ = Request::Query;
};

}  // namespace cistern
