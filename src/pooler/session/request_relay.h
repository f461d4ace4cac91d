#pragma once

#include "pooler/session/reply_router.h"
#include "pooler/session/request_check.h"

namespace cistern {

// The client's half of a link: sends each request on, after whatever it needs on this server.
// SQL is read whole; everything else is streamed, whatever its size.
class RequestRelay {
 public:
  RequestRelay(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed,
               StateTracker& state, ReplyRouter& router)
      : talk_(talk), named_(named), unnamed_(unnamed), state_(state), router_(router) {}

  void begin_link();

  // Why `relay` left bytes unused.
  enum class Stop : std::uint8_t {
    NeedsBytes,
    NeedsReplies,  // give them again after the server has said more
    Terminate,     // the next message is the client's goodbye
  };
  // Returns how many bytes it used.
  std::size_t relay(std::string_view bytes);
  Stop stop() const { return stop_; }

  // Bytes still to come of a request that the server has been sent part of.
  std::size_t streaming() const { return streaming_; }

 private:
  friend struct Handover;

  // Each returns whether it took the message, as far as that has arrived.
  bool dispatch(const Message& message);
  bool on_query(const Message& message);
  bool on_parse(const Message& message);
  bool on_bind(const Message& message);
  bool on_describe(const Message& message);
  bool on_close(const Message& message);
  bool on_execute(const Message& message);
  bool on_sync(const Message& message);
  bool pass(const Message& message, Request request);
  bool pass_unread(const Message& message, Request request);

  bool stop_for(Stop reason);
  bool malformed(const Message& message);
  bool before_transaction() const;
  bool open(const SqlEffects& effects, bool simple);
  bool await_name(std::string_view name);
  bool await_probe();
  std::optional<std::string_view> server_name(std::string_view name);
  const SqlEffects* effects_of(std::string_view name);
  void include_executed(SqlEffects& effects) const;
  void send_query_with_restores(std::string_view sql);
  void send(const Message& message, std::size_t from = 0);

  Conversation& talk_;
  NamedStatements& named_;
  UnnamedStatement& unnamed_;
  StateTracker& state_;
  ReplyRouter& router_;

  SqlEffects effects_;   // of the request in hand
  std::string restore_;  // SQL to run after the next Execute

  std::size_t streaming_ = 0;
  std::uint64_t prelude_end_ = 0;  // requests' numbers, plus one
  std::uint64_t reset_end_ = 0;
  std::uint64_t closes_end_ = 0;    // of the Closes that come before a transaction
  bool resets_session_ = false;     // the portal just bound does
  bool literals_supplied_ = false;  // for the Bind that is waiting
  Stop stop_ = Stop::NeedsBytes;
};

}  // namespace cistern
