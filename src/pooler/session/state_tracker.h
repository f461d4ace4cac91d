#pragma once

#include "pooler/session/effect_resolver.h"
#include "pooler/session/opening.h"
#include "pooler/session/pins.h"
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
        unnamed_(unnamed),
        resolver_(resolver),
        prelude_(talk, unnamed),
        probe_(talk, named, unnamed) {}

  void begin_link();
  // Whether it knows anything that the two sessions and the pins do not hold yet.
  bool has_unsettled_state() const;
  void resume(const Pins& pins);

  // Requests. `simple` says that the request is all of its batch.

  // Whether a new batch must wait for the queue to drain: its prelude cannot be sent yet, or
  // depends on what is outstanding.
  bool must_drain(const SqlEffects& request, bool simple) const;
  // Needs an idle queue. Whether the client should give this server back and wait for another, with
  // the needs that this notes in its session.
  bool turns_down(const SqlEffects& request);
  // The same for a transaction that is only an Opening, which this then rolls back here. It and
  // `await_reopening`, which begins it again, return whether the request must wait for replies.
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
  void on_close_portal() { flags_ |= pinned_flags() & effect::kHeldCursors; }
  // Whether the server has an unnamed statement that is too long to carry, and has yet to run.
  void set_long_statement(bool held) {
    held ? pin(Pin::LongStatement) : pins_.remove(Pin::LongStatement);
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
  const Pins& pins() const { return pins_; }
  // The client has not come back for its sequences' values in time.
  void end_sequence_pin();
  // Whether the server may hold anything of the client's that a later prelude would not remove.
  bool leaves_state() const { return pins_.need_cleaning() || (flags_ & effect::kProbed) != 0; }
  // Whether the client counts on anything that only this server has, and that a rollback would
  // spare.
  bool keeps_state_on_server() const;
  // Whether a request that may end the transaction has yet to be answered.
  bool may_have_ended() const { return last_end_ != 0; }

 private:
  std::uint64_t epoch() {
    const bool follows = talk_.tracks || talk_.shared != nullptr;
    return follows ? resolver_.knowledge().epoch : talk_.server.catalog_epoch;
  }
  bool needs_scrub(const SqlEffects& request);
  bool meets_others_reads(const SqlEffects& request, bool catalog_changed) const;
  bool meets_others_plans(const SqlEffects& request) const;
  std::optional<TypePath> path_of_opening() const;
  bool may_have_links();
  void note_reader();
  bool needs_channels(const SqlEffects& request, bool simple) const;
  void restore_channels();
  bool should_hold_sequences();
  bool code_may_read_sequences();
  std::uint64_t run_before(const SqlEffects& request, std::string_view sql, bool simple);
  void replan_before(const SqlEffects& request, std::string_view sql, bool simple);
  void hold_sequences();
  effect::Flags pinned_flags() const;
  bool has_state_to_find() const {
    return (flags_ & effect::kProbed) != 0 || sequences_.advanced();
  }
  void pin(Pin reason) {
    if (talk_.observer != nullptr && !pins_.has(reason)) talk_.observer->on_pin(fingerprint_);
    pins_.add(reason, {talk_.now, fingerprint_, culprit_}, *talk_.stats);
  }
  void set_pin(Pin reason, bool held) { held ? pin(reason) : pins_.remove(reason); }
  void follow_two_phase(std::string_view tag);
  void discard_all();
  void adopt_libraries();
  void end_transaction();
  void adopt(ProbeResult& found, effect::Flags asked);

  Conversation& talk_;
  NamedStatements& named_;
  UnnamedStatement& unnamed_;
  EffectResolver& resolver_;
  Prelude prelude_;
  Probe probe_;
  SettingChanges settings_{talk_};
  Sequences sequences_{talk_};
  TempTables temp_tables_{talk_};
  Opening opening_;
  TypePath type_path_;
  Pins pins_;

  effect::Flags flags_ = 0;        // the effects of this transaction, and those still to be probed
  std::uint64_t fingerprint_ = 0;  // of the last statement that may pin, and what in it would
  std::string culprit_;
  std::string deallocating_;            // the name in a lone DEALLOCATE that has yet to be answered
  std::vector<std::string> libraries_;  // that this transaction may load
  std::uint64_t last_run_ = 0;          // the number of the last Bind or Query, plus one
  std::uint64_t last_end_ = 0;          // no more than that of the last that may end a transaction
  std::uint64_t deallocating_at_ = 0;   // the number of its Query
  Time last_probe_;
  Time held_since_;  // for sequences, without a break
  bool loaded_ = false;
  bool failed_ = false;   // some request of this transaction has
  bool movable_ = false;  // when the last prelude was sent, nothing kept the client here
  bool discarded_ = false;
  bool verified_ = false;
  bool may_hide_table_ = false;  // from other clients' plans, by a temporary one
  bool replanned_ = false;       // since then
  bool end_seen_ = false;        // that request's command tag
  bool committed_ = false;       // a transaction has, since the last probe, with state to be found
  bool channels_on_server_ = false;
  bool probe_failed_ = false;
  bool has_new_values_ = false;  // of sequences, from this transaction
};

}  // namespace cistern
