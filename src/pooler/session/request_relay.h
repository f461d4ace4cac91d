#pragma once

#include "pooler/session/request_check.h"
#include "pooler/session/untracked_requests.h"

namespace cistern {

// The client's half of a link: sends each request on, after whatever it needs on this server.
// SQL is read whole, up to max_session_state; everything else is streamed, whatever its size.
class RequestRelay {
 public:
  RequestRelay(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed,
               EffectResolver& resolver, StateTracker& state, HeadStart& head_start,
               ReplyRouter& router)
      : talk_(talk),
        named_(named),
        unnamed_(unnamed),
        resolver_(resolver),
        state_(state),
        head_start_(head_start),
        router_(router),
        pacer_(talk, named, state, head_start, router),
        sender_(talk, named, resolver, state, router) {}

  void begin_link();

  // Returns how many bytes it used. See Link::from_client.
  std::size_t relay(std::string_view bytes, SqlEffects* first_scan);
  const Pacer& pacer() const { return pacer_; }

  // Bytes still to come of a request that the server has been sent part of.
  std::size_t streaming() const { return stream_.left(); }

 private:
  // Each returns whether it took the message, as far as that has arrived.
  bool dispatch(const Message& message);
  bool begin_observed(const Message& message, StatementObserver& observer);
  bool begin_request(const Message& message);
  bool fail_on_server(const Message& message);
  bool on_query(const Message& message);
  bool on_parse(const Message& message);
  bool on_bind(const Message& message);
  bool on_describe(const Message& message);
  bool on_close(const Message& message);
  bool on_execute(const Message& message);
  bool on_sync(const Message& message);
  bool on_function_call(const Message& message);

  void scan(std::string_view sql);
  bool malformed(const Message& message);
  bool awaits_name(std::string_view name);
  bool split_query(std::string_view sql);
  std::optional<std::string_view> server_name(std::string_view name);
  struct Target {
    const SqlEffects& scanned;
    std::string_view fields;  // of its Parse
    std::string_view types;
  };
  Target target_of(std::string_view name);
  const SqlEffects* resolve(const EffectResolver::Request& request);

  Conversation& talk_;
  NamedStatements& named_;
  UnnamedStatement& unnamed_;
  EffectResolver& resolver_;
  StateTracker& state_;
  HeadStart& head_start_;
  ReplyRouter& router_;
  Pacer pacer_;
  SqlSender sender_;
  RequestStream stream_{talk_, unnamed_, resolver_, state_, pacer_};
  UntrackedRequests untracked_{talk_, unnamed_, pacer_, sender_, stream_};

  SqlEffects* first_scan_ = nullptr;  // if the message in hand has been scanned already
  std::string_view following_;        // what has arrived after it
  SqlEffects scanned_;                // of the text in hand
  bool literals_supplied_ = false;    // for the Bind that is waiting
};

}  // namespace cistern
