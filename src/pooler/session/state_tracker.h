#pragma once

#include "pooler/session/named_statements.h"
#include "pooler/session/pins.h"
#include "pooler/session/state_sql.h"
#include "pooler/session/unnamed_statement.h"

namespace cistern {

// Carries a client's session state from server to server.
//
// Before a transaction, a prelude gives the server the client's state where the two differ. During
// it, the effects of its SQL are noted. If there were any, a probe then asks the server what is
// true now, which gets savepoints, errors and DO blocks right without imitating PostgreSQL.
class StateTracker {
 public:
  StateTracker(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed)
      : talk_(talk), named_(named), unnamed_(unnamed) {}

  void begin_link();

  // Whether a new batch must wait for the queue to drain: its prelude cannot be sent yet, or
  // depends on what is outstanding. `flags` are the effects of its first request, and `simple` says
  // that this is all of it.
  bool must_drain(std::uint32_t flags, bool simple) const;
  // Whether DISCARD ALL has run since the last prelude or ReadyForQuery.
  bool discarded() const { return discarded_; }
  // Sends the prelude that the first request of a transaction needs, if any.
  void send_prelude(std::uint32_t flags, bool simple);
  // Whether this Query could end a failed transaction, in which nothing can be discarded, and then
  // read another client's currval.
  bool may_read_foreign_sequences(std::uint32_t flags) const;
  // Notes SQL that is about to be sent to run.
  void before(const SqlEffects& effects, bool simple);

  // The client closes a portal, which may be a held cursor.
  void on_close_portal() { flags_ |= pinned_flags() & effect::kHeldCursors; }

  void on_error();
  void on_command_tag(std::string_view tag);
  // Tells the client of changed parameters, ahead of a ReadyForQuery.
  void report_parameters();
  // Whether a notification from the linked server is for the client and will come no other way.
  bool should_forward(std::string_view notification) const;

  bool wants_probe() const { return (flags_ & effect::kProbed) != 0 && !probe_failed_; }
  bool probing() const { return probed_ != 0; }
  // Needs an empty queue. Inside a transaction, only statements are probed.
  void send_probe();
  void on_probe_row(const ProbeRow& row);
  void on_probe_error() { probe_failed_ = true; }
  void finish_probe();

  // Whether the client's channels must be settled with the pool's listener before it hears that
  // its transaction is over.
  bool involves_channels() const {
    return talk_.tracks && (!talk_.client->channels.empty() || (flags_ & effect::kChannels) != 0);
  }

  // At each ReadyForQuery that leaves the queue idle.
  void end_transaction();
  const Pins& pins() const { return pins_; }
  void end_sequence_pin() { pins_.remove(Pin::Sequence); }
  // Whether the server may hold anything of the client's that a later prelude would not remove.
  bool leaves_state() const { return pins_.need_cleaning() || (flags_ & effect::kProbed) != 0; }

 private:
  friend struct Handover;

  bool owns_sequences() const {
    return talk_.server.sequence_owner == talk_.client->id &&
           talk_.client->sequence_server == talk_.server.id;
  }
  void discard_sequences(const SqlEffects& effects, bool simple);
  void claim_sequences();
  void forget_sequences();
  bool needs_sequences(std::uint32_t flags) const;
  bool needs_channels(std::uint32_t flags, bool simple) const;
  void restore_settings();
  void restore_channels();
  std::uint32_t pinned_flags() const;
  void pin(Pin reason) { pins_.add(reason, {talk_.now, fingerprint_}, *talk_.stats); }
  void discard_all();
  void adopt_settings();

  Conversation& talk_;
  NamedStatements& named_;
  UnnamedStatement& unnamed_;

  std::uint32_t flags_ = 0;  // the effects since the last probe
  std::vector<std::string> names_;
  std::uint64_t fingerprint_ = 0;
  std::uint64_t reported_at_start_ = 0;
  std::uint64_t sequences_claimed_by_ = 0;  // a request's number
  std::uint64_t last_run_ = 0;              // the number of the last Bind or Query, plus one
  Time last_probe_;
  bool rolled_back_ = false;
  bool discarded_ = false;
  bool hidden_reset_ = false;
  bool unexplained_report_ = false;  // of a parameter that the SQL did not name
  bool channels_on_server_ = false;
  bool probe_failed_ = false;
  Pins pins_;

  std::uint32_t probed_ = 0;  // what the probe under way asks, and what it has found
  std::uint32_t found_ = 0;
  Parameters found_settings_;
  std::vector<std::string> found_channels_;
};

}  // namespace cistern
