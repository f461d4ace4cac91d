#pragma once

#include "pooler/session/channel_changes.h"
#include "pooler/session/hidden_tables.h"
#include "pooler/session/leftovers.h"
#include "pooler/session/library_loads.h"
#include "pooler/session/pin_keeper.h"
#include "pooler/session/placement.h"
#include "pooler/session/prelude.h"
#include "pooler/session/probe.h"
#include "pooler/session/sequences.h"
#include "pooler/session/setting_changes.h"
#include "pooler/session/temp_tables.h"

namespace cistern {

// Carries a client's session state from server to server.
//
// Before a transaction, a Prelude gives the server the client's state where the two differ. During
// it, the effects of its requests are noted. If there were any, a Probe then asks the server what
// is true now, which gets savepoints, errors and functions right without imitating PostgreSQL. What
// cannot travel pins the client.
class StateTracker {
 public:
  StateTracker(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed,
               EffectResolver& resolver)
      : talk_(talk),
        named_(named),
        resolver_(resolver),
        prelude_(talk, unnamed),
        probe_(talk, named, unnamed),
        placement_(talk, unnamed) {}

  void begin_link();
  // Whether it knows anything that the two sessions and the pins do not hold yet.
  bool has_unsettled_state() const;
  void resume(const Pins& pins);

  // Requests. `simple` says that the request is all of its batch.

  // Whether a new batch must wait for the queue to drain: its prelude cannot be sent yet, or
  // depends on what is outstanding.
  bool must_drain(const SqlEffects& request, bool simple) const;
  // See Placement. The last two return whether the request must wait for replies.
  bool turns_down(const SqlEffects& request);
  bool await_leaving(const SqlEffects& request);
  bool await_reopening();
  // Whether the next request is in a transaction block, or may be.
  bool in_block() const { return talk_.queue.status() != 'I' || (flags_ & effect::kBegins) != 0; }
  // Whether DISCARD ALL has run since the last prelude or ReadyForQuery.
  bool discarded() const { return discarded_; }
  bool needs_prelude(const SqlEffects& request, bool simple);
  // Comes before the first request of a transaction, and sends a prelude if that needs one. See
  // Prelude::Tasks for `query`.
  void prepare_server(const SqlEffects& request, bool simple, std::string_view query);
  // Whether that would send nothing, and so may be left out.
  bool is_ready_for(const SqlEffects& request);
  // Comes after either.
  void begin_transaction();
  // Whether the client would lose nothing by a scrub straight after its COMMIT.
  bool can_be_scrubbed();
  // Comes after that. For a shared pipeline, it has the server confirm what the catalog said.
  void verify_catalog() {
    if (talk_.shared != nullptr && !std::exchange(verified_, true)) prelude_.verify(*talk_.shared);
  }
  // Notes a request that is about to be sent to run.
  void before(const SqlEffects& request, std::string_view sql, bool simple);
  // Notes the effects of one that has been.
  void note(const SqlEffects& request, std::string_view sql);
  void note_parsing(const SqlEffects& request);
  // The client closes a portal, which may be a held cursor.
  void on_close_portal() { flags_ |= keeper_.flags_to_recheck() & effect::kHeldCursors; }
  // Whether the server has an unnamed statement that is too long to carry, and has yet to run.
  void set_long_statement(bool held) {
    if (held || pins().any()) keeper_.set(Pin::LongStatement, held);
  }

  // Replies

  void on_error(std::string_view code);
  // The prelude has failed. Returns whether the request can be tried on another server.
  bool on_prelude_error(std::string_view code) { return movable_ && prelude_.on_error(code); }
  bool movable() const { return movable_; }
  void on_command_tag(std::string_view tag);
  // Whether a notification from the linked server is for the client and will come no other way.
  bool should_forward(std::string_view notification) const;
  // Comes before each ReadyForQuery of the client's, whether or not that `is_shown`.
  void on_ready(char status, bool is_shown);

  // Whether the client's channels must be settled with the pool's listener before it hears that
  // its transaction is over.
  bool involves_channels() const {
    return talk_.tracks && (!talk_.client->channels.empty() || (flags_ & effect::kChannels) != 0);
  }

  // Probes. Sending one needs an empty queue.

  bool wants_probe() const {
    return ((flags_ & effect::kProbed) != 0 || resolver_.in_doubt() ||
            sequences_.wants_capture()) &&
           !probe_failed_;
  }
  bool probing() const { return probe_.running() || resolver_.looking_up(); }
  // Inside a transaction, only statements are probed.
  void send_probe();
  void send_capture(const SqlEffects& next);
  Probe& probe() { return probe_; }
  void on_probe_answered();

  const SettingChanges& settings() const { return settings_; }
  Sequences& sequences() { return sequences_; }
  const Pins& pins() const { return keeper_.pins(); }
  // The client has not come back for its sequences' values in time.
  void end_sequence_pin();
  // Whether the server may hold anything of the client's that a later prelude would not remove.
  bool leaves_state() const { return pins().need_cleaning() || (flags_ & effect::kProbed) != 0; }
  // Whether the client counts on anything that only this server has, and that a rollback would
  // spare.
  bool keeps_state_on_server() const;
  // Whether a request that may end the transaction has yet to be answered.
  bool may_have_ended() const { return last_end_ != 0; }

 private:
  bool is_held() const { return pins().any() || leaves_state(); }
  bool should_hold_sequences();
  bool code_may_read_sequences();
  std::uint64_t run_before(const SqlEffects& request, std::string_view sql, bool simple);
  void replan_before(const SqlEffects& request, std::string_view sql, bool simple);
  bool has_state_to_find() const {
    return (flags_ & effect::kProbed) != 0 || sequences_.advanced();
  }
  void follow_two_phase(std::string_view tag);
  void discard_all();
  void end_transaction();
  void adopt(ProbeResult& found, effect::Flags asked);

  Conversation& talk_;
  NamedStatements& named_;
  EffectResolver& resolver_;
  Prelude prelude_;
  Probe probe_;
  Placement placement_;
  SettingChanges settings_{talk_};
  Sequences sequences_{talk_};
  TempTables temp_tables_{talk_};
  ChannelChanges channels_{talk_};
  LibraryLoads libraries_{talk_};
  Leftovers leftovers_{talk_, resolver_};
  PinKeeper keeper_{talk_};
  HiddenTables hidden_tables_{talk_, keeper_.pins()};

  effect::Flags flags_ = 0;     // the effects of this transaction, and those still to be probed
  std::string deallocating_;    // the name in a lone DEALLOCATE that has yet to be answered
  std::uint64_t last_run_ = 0;  // the number of the last Bind or Query, plus one
  std::uint64_t last_end_ = 0;  // no more than that of the last that may end a transaction
  std::uint64_t deallocating_at_ = 0;  // the number of its Query
  Time last_probe_;
  bool movable_ = false;  // when the last prelude was sent, nothing kept the client here
  bool discarded_ = false;
  bool verified_ = false;
  bool end_seen_ = false;   // the command tag of the request that may end a transaction
  bool committed_ = false;  // a transaction has, since the last probe, with state to be found
  bool probe_failed_ = false;
  bool has_new_values_ = false;  // of sequences, from this transaction
};

}  // namespace cistern
