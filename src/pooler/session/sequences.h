#pragma once

#include <set>

#include "pooler/session/conversation.h"

namespace cistern {

// Keeps currval and lastval a client's own.
//
// PostgreSQL cannot be given those values, so they are read (captured) after each transaction that
// may have advanced a sequence, and put into the client's SQL where it asks for them. Another
// client's values are discarded before anything could read them.
//
// Discarding also throws away the numbers in a sequence's cache. So a server that has some is
// shared as it is by requests that draw on such a sequence or run no code, and a capture beforehand
// tells which values were there already.
class Sequences {
 public:
  explicit Sequences(Conversation& talk) : talk_(talk) {}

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
  void note_prepared() { prepared_by_ = talk_.queue.sent() - 1; }
  // Whether the request will run beside other clients' values, as all its calls can be answered.
  bool meets_others_values(const SqlEffects& request) const {
    return is_answered(request) && !owns_server() && talk_.server.has_sequence_values;
  }
  // Whether an error could yet make the server skip that.
  bool preparation_in_doubt() const { return talk_.queue.in_doubt(prepared_by_) && owns_server(); }
  // Notes a request that is about to run.
  void before(const SqlEffects& request);
  // Notes what one turns out to have done.
  void note_advances(const SqlEffects& request);
  // The request at the front of the queue has failed.
  void on_error();
  void on_discarded();

  bool wants_capture() const { return advanced_ && talk_.server.has_plpgsql; }
  bool advanced() const { return advanced_; }
  // Whether the client may have newer values than those that it is known to have.
  bool in_doubt() const { return advanced_ && !captured_; }
  bool must_capture_before(const SqlEffects& request) const;
  // The statement that captures, whose notices go to `on_notice`.
  std::string capture_sql() const { return capture_sql('a', names_, any_); }
  void on_notice(std::string_view text);
  // Returns whether the client has new values.
  bool finish_capture();

 private:
  bool is_answered(const SqlEffects& request) const;
  bool distrusts_code(const SqlEffects& request) const;
  bool reads_for_real(const SqlEffects& request) const;
  std::string capture_sql(char phase, const std::set<std::string>& names, bool any) const;

  Conversation& talk_;
  // What may have been advanced in this transaction.
  bool advanced_ = false;
  bool any_ = false;
  bool captured_ = false;  // since then, inside the transaction
  std::set<std::string> names_;
  std::uint64_t prepared_by_ = 0;  // a request's number

  // Set while the server has others' values too.
  struct Shared {
    std::set<std::string> names;  // that `before` is for
    SequenceValues before;
    int unanswered = 0;  // captures
  };
  std::optional<Shared> shared_;
  SequenceValues after_;
  bool last_denied_ = false;
};

}  // namespace cistern
