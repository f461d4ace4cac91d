#pragma once

#include "pooler/session/prelude.h"
#include "pooler/session/state_changes.h"

namespace cistern {

// Makes a server fit for a client's next request: by a Prelude before a transaction, by statements
// of ours inside one, or by turning the server down. `simple` says that the request is all of its
// batch.
class Preparation {
 public:
  Preparation(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed,
              EffectResolver& resolver, StateChanges& changes)
      : talk_(talk),
        named_(named),
        resolver_(resolver),
        changes_(changes),
        prelude_(talk, unnamed) {}

  void begin_link() { verified_ = false; }

  // Whether a new batch must wait for the queue to drain: its prelude cannot be sent yet, or
  // depends on what is outstanding.
  bool must_drain(const SqlEffects& request, bool simple) const;
  // See Placement. The last two return whether the request must wait for replies.
  bool turns_down(const SqlEffects& request);
  bool await_leaving(const SqlEffects& request);
  bool await_reopening();

  bool needs_prelude(const SqlEffects& request, bool simple);
  // Comes before the first request of a transaction, and sends a prelude if that needs one. See
  // Prelude::Tasks for `query`.
  void prepare_server(const SqlEffects& request, bool simple, std::string_view query);
  // Whether that would send nothing, and so may be left out.
  bool is_ready_for(const SqlEffects& request);
  // Comes after that. For a shared pipeline, it has the server confirm what the catalog said.
  void verify_catalog() {
    if (talk_.shared != nullptr && !std::exchange(verified_, true)) prelude_.verify(*talk_.shared);
  }
  // Comes before any request with SQL. Brings back the startup values that stored code has reset.
  void restore_startup_values(const SqlEffects& request, bool simple);
  // Comes just before a request is sent to run.
  void before(const SqlEffects& request, bool simple);

  // The request at the front of the queue has failed.
  void on_error();

  // Whether nothing kept the client here when the last prelude was sent.
  bool movable() const { return movable_; }
  // The prelude has failed. Returns whether the request can be tried on another server.
  bool on_prelude_error(std::string_view code) { return movable_ && prelude_.on_error(code); }

 private:
  bool can_move() const { return !changes_.leaves_state() && talk_.query_sent == 0; }
  bool is_held() const { return changes_.pins().any() || changes_.leaves_state(); }
  std::string sweep_statements();
  bool code_may_read_sequences();
  bool can_precede(const SqlEffects& request) const;
  std::uint64_t run_before(const SqlEffects& request, std::string_view sql, bool simple);
  void replan_before(const SqlEffects& request, bool simple);

  Conversation& talk_;
  NamedStatements& named_;
  EffectResolver& resolver_;
  StateChanges& changes_;
  Prelude prelude_;
  std::uint64_t last_run_ = 0;        // the number of the last Bind or Query, plus one
  std::uint64_t restored_after_ = 0;  // what that was when startup values were last restored
  std::uint64_t swept_by_ = 0;        // a request's number
  bool movable_ = false;
  bool verified_ = false;
};

}  // namespace cistern
