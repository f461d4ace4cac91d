#pragma once

#include "pooler/session/reply_router.h"

namespace cistern {

inline const SqlEffects kNoEffects;

inline bool names_statements(const SqlEffects& effects) {
  return !effects.statements.empty() ||
         effects.has(effect::kAnyStatement | effect::kListsStatements);
}

// Decides when a client's next request may go to the server, and readies the server for it. It
// also keeps the requests that may have to be sent again elsewhere.
class Pacer {
 public:
  Pacer(Conversation& talk, NamedStatements& named, StateTracker& state, HeadStart& head_start,
        ReplyRouter& router)
      : talk_(talk),
        named_(named),
        state_(state),
        preparation_(state.preparation()),
        inquiry_(state.inquiry()),
        head_start_(head_start),
        router_(router) {}

  void begin_link();

  // Why requests were left unsent.
  enum class Stop : std::uint8_t {
    NeedsBytes,
    NeedsReplies,  // give them again after the server has said more
    NeedsOtherServer,
    Terminate,  // the next message is the client's goodbye
  };
  Stop stop() const { return stop_; }
  void resume() { stop_ = Stop::NeedsBytes; }
  bool stop_for(Stop reason);
  bool wait() { return stop_for(Stop::NeedsReplies); }

  // The next four return whether to go on. If not, `stop` says why.

  // Comes before each message.
  bool admits(const Message& message);
  // Comes after that for one that is a request, and is not to be dropped.
  bool admits_request(const Message& message);
  // One of these two comes last. `query` is the SQL of a Query that is all of its message, and may
  // so carry a prelude.
  bool open(const SqlEffects& effects, bool simple, std::string_view query = {});
  bool open_without_sql(bool simple);

  // Comes after each message that was taken.
  void note_taken(const Message& message);

  // Each returns whether the request must wait, and may have asked the server for what it lacks:
  // what became of prepared statements that SQL may have changed,
  bool awaits_statement(std::string_view name);
  bool awaits_statements(const SqlEffects& effects);
  // or the values of sequences that this transaction has advanced.
  bool awaits_capture(const SqlEffects& effects);

  // Whether a prelude can be sent.
  bool before_transaction() const;
  // The request that was queued last is a Close that came then, or resets the session.
  void note_leading_close() { closes_end_ = talk_.queue.sent(); }
  void note_reset() { reset_end_ = talk_.queue.sent(); }
  // By the extended protocol it is the Execute that resets, after the Bind of such a statement.
  void note_bound(const SqlEffects& effects) { bound_reset_ = effects.has(effect::kResetsSession); }
  void note_executed() {
    if (std::exchange(bound_reset_, false)) note_reset();
  }

  bool in_prelude() const { return talk_.queue.answered() < prelude_end_; }
  // Whether that must not fail, as its client cannot go to another server.
  bool restores_in_place() const { return in_prelude() && !preparation_.movable(); }
  // After Setback::Retry, the requests that were taken and never ran.
  std::string_view unanswered() const { return unanswered_.view(); }

 private:
  bool ready_server(const SqlEffects& effects, bool simple, std::string_view query);
  bool begin_transaction(const SqlEffects& effects, bool simple, std::string_view query);
  bool take_head_start(const SqlEffects& effects, std::string_view query);
  bool awaits_probe();
  // A request is sent behind a prelude only if it could be sent again elsewhere.
  bool awaits_prelude() const { return !can_keep_ && in_prelude(); }

  Conversation& talk_;
  NamedStatements& named_;
  StateTracker& state_;
  Preparation& preparation_;
  Inquiry& inquiry_;
  HeadStart& head_start_;
  ReplyRouter& router_;

  Buffer unanswered_;              // what has been sent behind a prelude that may yet fail
  std::uint64_t prelude_end_ = 0;  // requests' numbers, plus one
  std::uint64_t reset_end_ = 0;
  std::uint64_t closes_end_ = UINT64_MAX;  // of the Closes that come before a transaction
  bool can_keep_ = true;                   // the message in hand could be added to `unanswered_`
  bool bound_reset_ = false;
  Stop stop_ = Stop::NeedsBytes;
};

}  // namespace cistern
