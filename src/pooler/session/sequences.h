#pragma once

#include "pooler/session/effect_resolver.h"
#include "pooler/session/sequence_sql.h"

namespace cistern {

// Keeps currval and lastval a client's own.
//
// PostgreSQL cannot be given those values, so they are read (captured) after each transaction that
// may have advanced a sequence, and put into the client's SQL where it asks for them. Another
// client's values are discarded before anything could read them.
//
// Discarding also throws away the numbers in a sequence's cache. So a server that has some is
// shared as it is by requests whose code is known not to read them. Beforehand, the server
// confirms that the code is still as known, and a capture tells which values were there already.
class Sequences {
 public:
  Sequences(Conversation& talk, EffectResolver& resolver) : talk_(talk), resolver_(resolver) {}

  void begin_link();

  // Whether the server has the client's latest values, and no others.
  bool owns_server() const {
    return talk_.server.sequence_owner == talk_.client->id &&
           talk_.client->sequence_server == talk_.server.id;
  }

  // Whether the request needs SQL of ours to run before it, which `prepare` gives. Call
  // `note_prepared` once that is in the queue. `code_may_read` is about the rest of the
  // transaction.
  bool needs_preparing(const SqlEffects& request) const;
  std::string prepare(const SqlEffects& request, bool code_may_read);
  // Whether the server can be given a lastval at all.
  bool can_restore_last() const;
  // Whether that SQL would bring back its lastval, for which it must write.
  bool restores_last(const SqlEffects& request) const;
  void note_prepared(std::uint64_t request_number) { prepared_by_ = request_number; }
  // Whether the request will run beside other clients' values, as all its calls can be answered.
  bool meets_others_values(const SqlEffects& request) const {
    return is_answered(request) && !owns_server() && talk_.server.has_sequence_values;
  }
  // Whether an error could yet make the server skip that.
  bool preparation_in_doubt() const { return talk_.queue.in_doubt(prepared_by_) && owns_server(); }
  // Whether the server still has a value of each sequence that this transaction has used.
  bool has_used_values() const { return !lost_used_; }
  // The client's values that the server is known to have too, as in CaptureNotice.
  std::span<const std::uint32_t> on_server() const;
  // Notes a request that is about to run.
  void before(const SqlEffects& request);
  // Notes what one turns out to have done.
  void note_advances(const SqlEffects& request);
  // What the transaction has begun may go on to draw: its cursors, portals and deferred triggers.
  SqlEffects possible_draws() const;
  void note_resumed_portal() { captured_ = false; }
  // From now on, a name may mean another sequence, or one that may not be read.
  void note_moved_names() { moved_ = true; }
  void on_transaction_end() {
    outlasts_locks_ |= advanced_;
    has_ended_ = true;
    confirmed_ = Confirmed::No;
  }
  // The request at the front of the queue has failed.
  void on_error();
  void on_discarded();

  bool wants_capture() const { return advanced_ && talk_.server.has_plpgsql; }
  bool advanced() const { return advanced_; }
  // Whether the client may have newer values than those that it is known to have.
  bool in_doubt() const { return advanced_ && !captured_; }
  bool must_capture_before(const SqlEffects& request) const;
  // The statement that captures, whose notices go to `on_notice`.
  std::string capture_sql(bool next_may_draw = false) const;
  void on_notice(std::string_view text);
  // Returns whether the client has new values.
  bool finish_capture();
  // Whether a lock has kept a capture from a value, which only this server then has.
  bool take_met_lock() { return std::exchange(met_lock_, false); }

 private:
  // What the server had of other clients.
  struct Shared {
    std::set<std::string> names;   // that have been asked for
    std::set<std::uint32_t> seen;  // those that could be read, with or without a value
    SequenceValues before;
    int unanswered = 0;  // captures
  };

  bool is_answered(const SqlEffects& request) const;
  const CatalogVersions* versions_to_confirm() const;
  bool must_confirm_code(const SqlEffects& request) const;
  bool distrusts_code(const SqlEffects& request) const;
  bool reads_for_real(const SqlEffects& request) const;
  void drop_others_values(const Shared& shared, SequenceValues& found);
  void doubt_known_values(const SequenceValues& found);

  Conversation& talk_;
  EffectResolver& resolver_;
  // What may have been advanced in this transaction.
  bool advanced_ = false;
  bool any_ = false;
  bool calls_nextval_ = false;  // with a computed name
  bool calls_setval_ = false;   // likewise
  bool captured_ = false;       // since then, inside the transaction
  bool moved_ = false;
  bool outlasts_locks_ = false;  // some of it was in a transaction that has ended
  bool lost_used_ = false;       // some of it has been discarded
  bool has_ended_ = false;       // a transaction, so the server's last status may be out of date
  // For the request in hand. The next cannot count on that, as a rollback undoes it.
  bool has_restored_last_ = false;
  std::set<std::string> names_;
  enum class Confirmed : std::uint8_t { No, Earlier, ForRequest };  // the code, in this transaction
  Confirmed confirmed_ = Confirmed::No;
  std::uint64_t prepared_by_ = 0;  // a request's number

  std::optional<Shared> shared_;  // while the server has others' values too
  // What the present capture has told.
  SequenceValues after_;
  std::set<std::uint32_t> unread_;
  bool met_lock_ = false;
  bool missed_name_ = false;
};

}  // namespace cistern
