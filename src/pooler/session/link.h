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
  // Call before a conversation's first bytes. Null is for nobody.
  void set_observer(StatementObserver* observer) { talk_.observer = observer; }

  // Likewise, with the time when the first request came. That lets it take a HeadStart.
  void set_waiting_since(Time since) { head_start_.set_waiting_since(since); }
  // Whether the server, though at rest, is in the block that a HeadStart has opened. Only another
  // link may have it next, and one of the pooler's own ends that as it begins.
  bool has_head_start() const { return head_start_.is_active(); }
  // The server leaves its worker.
  void end_streak() { head_start_.end_streak(); }

  // After `begin`, for a shared pipeline in a pool that tracks sessions. `reads` must last too.
  void carry(const SharedReads& reads) { talk_.shared = &reads; }

  // A point of rest is between two transactions, or between two requests of one that has so far
  // left no state to follow. This is all that a link knows there, beyond the two sessions.
  struct Rest {
    PoolMode mode = PoolMode::Session;
    bool tracks = false;
    bool translates = false;
    char status = 'I';
    Time transaction_start = kNever;
    Pins pins;
  };
  std::optional<Rest> point_of_rest() const;
  // After `begin`: goes on from where another process's link was, whatever the rules now say.
  void resume(const Rest& rest);

  // Each returns how many bytes it used. Give the rest again later, with any that follow.
  // `first_scan`, if given, has the effects of the first message's SQL, and may be emptied.
  std::size_t from_client(std::string_view bytes, Time now, SqlEffects* first_scan = nullptr) {
    talk_.now = now;
    return relay_.relay(bytes, first_scan);
  }
  // For one whole Query whose replies nobody is to see, and whose failure breaks the link.
  std::size_t from_pooler(std::string_view query, Time now);
  std::size_t from_server(std::string_view bytes, Time now) {
    talk_.now = now;
    return router_.route(bytes);
  }

  // What is to become of the server and the client.
  struct Result {
    enum class Kind : std::uint8_t {
      Busy,  // in a request or a transaction
      Kept,  // idle, but in session mode or pinned
      Free,  // the server can go to another client
      // After these the server must be closed.
      Resend,     // `requests` never ran, and another server may do
      Cancelled,  // likewise, but the client's cancel is the cause
      Refused,    // the client must be disconnected, with `refusal`
    };
    Kind kind = Kind::Busy;
    // With Kept or Free, once: the client has not been sent its ReadyForQuery, which must wait
    // until its channels are settled.
    bool withheld_ready = false;
    std::string_view requests;
    const Refusal* refusal = nullptr;

    bool broken() const { return kind >= Kind::Resend; }
  };
  // Call after bytes from either side. May send a probe, unless `holds` keeps it Busy.
  Result settle(bool holds = false);
  // What the client's SQL has meant for others. The caller removes those that it has acted on.
  std::vector<Event>& events() { return talk_.events; }
  // The client has not come back for its sequences' values in time.
  void end_sequence_pin() { state_.end_sequence_pin(); }

  // Later replies go there instead.
  void set_output(Buffer& to_client) { talk_.to_client = &to_client; }
  // Keeps a FATAL error from a client that might outlive its server, until the next `begin`.
  // Returns whether it is such a one.
  bool withhold_fatal();
  // The server has gone. Fails the client's transaction, and what it was running.
  void give_up_server(Time now);

  // The rest only looks.

  // Whether the server has finished all that it was sent, outside a transaction.
  bool at_rest() const { return !in_transaction() && is_quiet(); }
  bool broken() const { return talk_.broken(); }
  bool running() const { return !talk_.queue.empty(); }
  // Whether a cancel request would hit a statement of the client's own.
  bool can_cancel() const {
    return running() && !state_.probing() && !head_start_.is_undoing() && !cancel_must_wait();
  }
  // Whether it soon will, but would now break the client's session.
  bool cancel_must_wait() const { return relay_.pacer().restores_in_place(); }
  bool in_transaction() const { return talk_.queue.status() != 'I'; }
  bool between_transactions() const { return at_rest() && !router_.holds_ready(); }
  // The client has been sent all of its replies but their ReadyForQuery.
  bool withholds_ready() const { return router_.holds_ready(); }
  bool copying_in() const { return router_.copying_in(); }
  Time query_start() const { return router_.query_start(); }
  Time transaction_start() const { return router_.transaction_start(); }

  // Why `from_client` left bytes unused: it has too few, or the next message is Terminate.
  bool needs_bytes() const { return relay_.pacer().stop() == Pacer::Stop::NeedsBytes; }
  bool reached_goodbye() const { return relay_.pacer().stop() == Pacer::Stop::Terminate; }
  // Bytes still to come of a request that the server has been sent part of.
  std::size_t streaming() const { return relay_.streaming(); }
  // The client has been sent part of a message, so nothing else may be written to it.
  bool mid_message() const { return router_.mid_message(); }
  // The server has sent a FATAL error, and the client has been sent it unless that is withheld.
  bool said_fatal() const { return router_.said_fatal(); }

  std::string_view withheld_fatal() const { return router_.withheld_fatal(); }
  // Whether a ROLLBACK at most would leave the server fit for another client.
  bool can_be_left() const { return is_quiet() && !broken() && !pins().any() && !leaves_state(); }
  // Whether `give_up_server` would lose nothing that the client counts on.
  bool survives_loss() const;
  char status() const { return talk_.queue.status(); }

  PoolMode mode() const { return talk_.mode; }
  const Pins& pins() const { return state_.pins(); }
  // Whether the server may hold anything of the client's that a later prelude would not remove.
  bool leaves_state() const { return state_.leaves_state(); }

 private:
  bool is_quiet() const;
  bool is_kept() const { return mode() == PoolMode::Session || pins().any() || leaves_state(); }

  Conversation talk_;
  NamedStatements named_{talk_};
  UnnamedStatement unnamed_{talk_};
  EffectResolver resolver_{talk_, named_, unnamed_};
  StateTracker state_{talk_, named_, unnamed_, resolver_};
  HeadStart head_start_{talk_};
  ReplyRouter router_{talk_, named_, unnamed_, resolver_, state_, head_start_};
  RequestRelay relay_{talk_, named_, unnamed_, resolver_, state_, head_start_, router_};
};

}  // namespace cistern
