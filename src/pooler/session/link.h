#pragma once

#include "pooler/session/request_relay.h"

namespace cistern {

// A server's conversation with one client after another. It takes bytes and the time, and appends
// bytes for each side to a buffer; it has no socket, callback or clock.
//
// To follow a query: RequestRelay sends it and notes it in the ReplyQueue, ReplyRouter forwards its
// replies, and `settle` says when the server can go to the next client.
class Link {
 public:
  Link(ServerSession& server, Buffer& to_server) : talk_(server, to_server) {}
  Link(const Link&) = delete;

  // The arguments must last until the next `begin`, or as long as the link is used.
  void begin(ClientSession& client, Buffer& to_client, const SessionRules& rules, Stats& stats);

  // Each returns how many bytes it used. Give the rest again later, with any that follow.
  std::size_t from_client(std::string_view bytes, Time now) {
    talk_.now = now;
    return relay_.relay(bytes);
  }
  std::size_t from_server(std::string_view bytes, Time now) {
    talk_.now = now;
    return router_.route(bytes);
  }

  enum class Standing : std::uint8_t {
    Busy,    // in a request or a transaction
    Kept,    // idle, but in session mode or pinned
    Free,    // the server can go to another client
    Broken,  // see `refusal` and `setback`; the server must be closed
  };
  // Call after bytes from either side. May send a probe.
  Standing settle();

  // Whether the server has finished all that it was sent, outside a transaction.
  bool at_rest() const;
  bool running() const { return !talk_.queue.empty(); }
  bool in_transaction() const { return talk_.queue.status() != 'I'; }
  bool batch_open() const { return talk_.queue.batch_open(); }
  PoolMode mode() const { return talk_.mode; }
  const std::optional<Refusal>& refusal() const { return talk_.refusal; }
  bool broken() const { return talk_.broken(); }
  Setback setback() const { return talk_.setback; }
  // What the client's SQL has meant for others. The caller removes those that it has acted on.
  std::vector<Event>& events() { return talk_.events; }

  RequestRelay& requests() { return relay_; }
  ReplyRouter& replies() { return router_; }
  StateTracker& state() { return state_; }
  bool looking_up() const { return resolver_.looking_up(); }

 private:
  friend struct Handover;

  Conversation talk_;
  NamedStatements named_{talk_};
  UnnamedStatement unnamed_{talk_};
  EffectResolver resolver_{talk_, named_, unnamed_};
  StateTracker state_{talk_, named_, unnamed_, resolver_};
  ReplyRouter router_{talk_, named_, unnamed_, resolver_, state_};
  RequestRelay relay_{talk_, named_, unnamed_, resolver_, state_, router_};
};

}  // namespace cistern
