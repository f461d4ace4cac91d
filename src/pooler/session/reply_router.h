#pragma once

#include "pooler/session/head_start.h"
#include "pooler/session/state_tracker.h"

namespace cistern {

// The server's half of a link: matches each reply with its request, and forwards, swallows or reads
// it as the request's role says. Rows, errors and notices are streamed, whatever their size.
class ReplyRouter {
 public:
  ReplyRouter(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed,
              EffectResolver& resolver, StateTracker& state, HeadStart& head_start)
      : talk_(talk),
        named_(named),
        unnamed_(unnamed),
        resolver_(resolver),
        state_(state),
        head_start_(head_start) {}

  void begin_link();
  void resume(Time transaction_start) {
    transaction_start_ = transaction_start;
    failed_ = talk_.queue.status() == 'E';
  }

  // Returns how many bytes it used. Give the rest again, with more.
  std::size_t route(std::string_view bytes);

  // The client has begun a request, which the statistics time.
  void start_timing();
  Time query_start() const { return query_start_; }
  Time transaction_start() const { return transaction_start_; }

  // The client has been sent part of a message, so nothing else may be written to it.
  bool mid_message() const { return streaming_ > 0 && forwarding_; }
  bool mid_reply() const { return streaming_ > 0; }
  // The server has sent a FATAL error.
  bool said_fatal() const { return said_fatal_; }
  // From now on such an error is kept from the client, and `withheld_fatal` gives its body.
  void withhold_fatal() { withholds_fatal_ = true; }
  std::string_view withheld_fatal() const { return fatal_; }
  // Answers what a lost server has not, as if the first request had met `error`. Returns whether
  // there was any to give it to, other than a Close, whose answer some drivers do not read.
  bool fail_requests(const Refusal& error);

  // As of the last reply, even in the middle of a batch.
  bool in_failed_transaction() const { return failed_; }

  // The server is reading COPY data, and ignores Sync and Flush.
  bool copying_in() const { return copying_in_; }
  void end_copy_in() { copying_in_ = false; }

  // A ReadyForQuery is being kept from the client; see StateTracker::involves_channels.
  bool holds_ready() const { return holds_ready_; }
  void release_ready() { holds_ready_ = false; }

  // A COPY failed, perhaps before it read the Syncs that it would have ignored. Until a later
  // request has been answered, more ReadyForQuery messages may come.
  bool needs_fence() const { return spare_readies_ > 0; }
  void send_fence();

  // These are about the request that was queued last. In it, `count` statements of ours follow the
  // SET or RESET with this ordinal:
  void hide_after(std::size_t ordinal, std::size_t count);
  // Its DO statement with this ordinal is ours. Only one request at a time can have such a one:
  void hide_block(std::size_t ordinal) { own_block_ = {talk_.queue.sent() - 1, ordinal}; }
  bool has_own_block() const {
    return own_block_.ordinal > 0 && own_block_.request >= talk_.queue.answered();
  }
  // Its success lets the client signal another:
  void signal_after(event::Signal signal);

 private:
  struct Note {
    std::uint64_t request;
    std::size_t ordinal = 0;
    std::size_t hidden = 0;
    std::optional<event::Signal> signal;
  };

  const Note* note_for_front();
  bool ends_own_block(const Message& completion);
  Role role() { return talk_.queue.empty() ? Role::Client : talk_.queue.front().role; }
  void forward(std::string_view bytes);
  Buffer& client_output();

  void handle(const Message& message);
  void finish(Request request);
  void settle(const Expected& expected);
  void on_description(const Message& message);
  void on_command_complete(const Message& message);
  void observe_result(const Message& message);
  void on_notification(const Message& message);
  void on_drained();
  void on_copy_in();
  void on_error(const Message& message);
  void report_error(const Message& message, std::string_view code);
  void report_client_error(const Message& message, std::string_view code);
  void skip_to_sync();
  void on_ready(char status);
  void count_ready(char status);

  Conversation& talk_;
  NamedStatements& named_;
  UnnamedStatement& unnamed_;
  EffectResolver& resolver_;
  StateTracker& state_;
  HeadStart& head_start_;

  std::string_view run_;       // forwarded messages that lie side by side, to be copied at once
  std::size_t streaming_ = 0;  // bytes still to come of a message that has been acted on
  bool forwarding_ = false;    // and that goes to the client
  std::size_t payload_ = 0;    // bytes of it, since the last result
  std::deque<Note> notes_;
  Note own_block_{};
  std::size_t set_tags_ = 0;  // in the present Query
  std::size_t hiding_ = 0;    // statements whose replies are still to be swallowed
  bool query_failed_ = false;
  std::string kept_error_;  // see Role::Literal
  Time query_start_ = kNever;
  Time transaction_start_ = kNever;
  std::uint64_t fence_ = 0;  // a request's number, plus one
  int ignored_syncs_ = 0;
  int spare_readies_ = 0;
  bool failed_ = false;
  bool copying_in_ = false;
  bool holds_ready_ = false;
  bool said_fatal_ = false;
  bool withholds_fatal_ = false;
  std::string fatal_;
};

}  // namespace cistern
