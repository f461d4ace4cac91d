#pragma once

#include "pooler/session/inquiry.h"
#include "pooler/session/preparation.h"

namespace cistern {

// Carries a client's session state from server to server.
//
// Before a transaction, the Preparation gives the server the client's state where the two differ.
// During it, this class notes the effects of requests and their replies as StateChanges. If there
// were any, the Inquiry then asks the server what is true now, which gets savepoints, errors and
// functions right without imitating PostgreSQL. What cannot travel pins the client.
class StateTracker {
 public:
  StateTracker(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed,
               EffectResolver& resolver)
      : talk_(talk),
        named_(named),
        resolver_(resolver),
        changes_(talk, unnamed, resolver),
        preparation_(talk, named, unnamed, resolver, changes_),
        inquiry_(talk, named, unnamed, resolver, changes_) {}

  Preparation& preparation() { return preparation_; }
  Inquiry& inquiry() { return inquiry_; }
  Sequences& sequences() { return changes_.sequences; }

  void begin_link();
  // Whether it knows anything that the two sessions and the pins do not hold yet.
  bool has_unsettled_state() const;
  void resume(const Pins& pins);

  // Requests. `simple` says that the request is all of its batch.

  // Comes after the server has been prepared for it.
  void begin_transaction();
  // Notes a request that is about to be sent to run.
  void before(const SqlEffects& request, std::string_view sql, bool simple);
  // Notes the effects of one that has been.
  void note(const SqlEffects& request, std::string_view sql);
  void note_parsing(const SqlEffects& request);
  // The client closes a portal, which may be a held cursor.
  void on_close_portal() {
    changes_.flags |= changes_.keeper.flags_to_recheck() & effect::kHeldCursors;
  }
  // Whether the server has an unnamed statement that is too long to carry, and has yet to run.
  void set_long_statement(bool held) {
    if (held || pins().any()) changes_.keeper.set(Pin::LongStatement, held);
  }
  // The client has not come back for its sequences' values in time.
  void end_sequence_pin();

  // Replies

  void on_error(std::string_view code);
  void on_command_tag(std::string_view tag);
  // Whether a notification from the linked server is for the client and will come no other way.
  bool should_forward(std::string_view notification) const;
  // Comes before each ReadyForQuery of the client's, whether or not that `is_shown`.
  void on_ready(char status, bool is_shown);

  // The rest only looks. See StateChanges for the first four.

  const Pins& pins() const { return changes_.pins(); }
  bool in_block() const { return changes_.in_block(); }
  bool leaves_state() const { return changes_.leaves_state(); }
  bool involves_channels() const { return changes_.involves_channels(); }
  bool probing() const { return inquiry_.running(); }
  // Whether DISCARD ALL has run since the last prelude or ReadyForQuery.
  bool discarded() const { return discarded_; }
  // Whether the client would lose nothing by a scrub straight after its COMMIT.
  bool can_be_scrubbed();
  // Whether the client counts on anything that only this server has, and that a rollback would
  // spare.
  bool keeps_state_on_server() const;
  // Whether a request that may end the transaction has yet to be answered.
  bool may_have_ended() const { return last_end_ != 0; }

 private:
  bool has_state_to_find() const {
    return changes_.has(effect::kProbed) || changes_.sequences.advanced();
  }
  void follow_two_phase(std::string_view tag);
  void discard_all();
  void end_transaction();

  Conversation& talk_;
  NamedStatements& named_;
  EffectResolver& resolver_;
  StateChanges changes_;
  Preparation preparation_;
  Inquiry inquiry_;

  std::string deallocating_;           // the name in a lone DEALLOCATE that has yet to be answered
  std::uint64_t deallocating_at_ = 0;  // the number of its Query
  // No more than the number of the last request that may end a transaction, plus one.
  std::uint64_t last_end_ = 0;
  bool end_seen_ = false;  // its command tag
  bool discarded_ = false;
};

}  // namespace cistern
