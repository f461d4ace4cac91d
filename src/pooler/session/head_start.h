#pragma once

#include "pooler/session/conversation.h"
#include "pooler/wire/message.h"

namespace cistern {

// Saves a round trip to the server for each transaction, while clients queue to begin one.
//
// A client's COMMIT is sent with the scrub behind it, and then a BEGIN. The server is thus left in
// an empty transaction block, which its client is not told of. The next client's BEGIN is answered
// without asking the server, if it came before that COMMIT left: now() then lies between the
// request and its reply, as it must. For any other request the block is ended first.
//
// That would cost a round trip, so it is tried only after several clients in a row would have
// gained. It outlasts a link, and knows nothing of the client's state: the callers decide whether
// that allows it.
class HeadStart {
 public:
  explicit HeadStart(Conversation& talk) : talk_(talk) {}

  void begin_link();
  // The link's first request came at this time.
  void set_waiting_since(Time since) { waiting_since_ = since; }
  // The server is not going straight to a client.
  void end_streak() { streak_ = 0; }

  // Whether the server is in the block, or has been sent SQL that begins or ends it.
  bool is_active() const { return phase_ != Phase::None; }
  bool is_open() const { return phase_ == Phase::Open; }
  bool is_undoing() const { return phase_ == Phase::Undoing; }
  // Whether the link began with the block open, and its client has yet to have its turn.
  bool owes_turn() const { return owes_turn_; }

  // Requests

  // Comes before each, and undoes a block that is not for it. Returns whether it must wait.
  bool before(const Message& request) { return (is_first_ || is_active()) && judge(request); }
  // Comes after each that was taken. Returns what the server would have replied, if it was not
  // sent.
  std::string_view after_request();
  // The block is open, and the request that was let through needs nothing else of the server.
  void take();
  // Ends the open block.
  void undo();
  // Whether the request in hand is the BEGIN that has taken the block, and is not to be sent.
  bool is_taken() const { return phase_ == Phase::Taken; }

  // Call before a Query that may end the transaction. Returns whether a head start could follow it,
  // and would probably be taken.
  bool consider(std::string_view sql);
  // Sends that Query, with one.
  void send(std::string_view commit);

  // Replies

  // Call at each of the client's command tags. Returns whether the rest of the Query is ours.
  bool on_command_complete();
  // Whether the client's COMMIT has succeeded, and what follows it is running.
  bool is_scrubbing() const { return phase_ == Phase::Scrubbing; }
  // Returns whether the error is none of the client's.
  bool on_error();
  // Returns the status as far as anyone else is concerned.
  char on_ready(char status) { return is_active() ? end_query(status) : status; }

 private:
  enum class Phase : std::uint8_t { None, Committing, Scrubbing, Open, Taken, Undoing };

  bool judge(const Message& request);
  bool suits_server() const;
  char end_query(char status);

  Conversation& talk_;
  Phase phase_ = Phase::None;
  bool is_first_ = false;  // no request of this link has been seen
  bool owes_turn_ = false;
  int streak_ = 0;  // of clients that could have taken a block
  Time waiting_since_ = kNever;
  Time committed_at_;  // when the last COMMIT was sent, if no transaction has begun since
  Time rested_at_;     // when the server was last outside a block

  Parameters settings_;  // those that `tail_` restores
  std::string tail_;     // what follows the COMMIT; empty if these settings rule that out
  bool has_tail_ = false;
};

}  // namespace cistern
