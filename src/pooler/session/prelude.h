#pragma once

#include "pooler/session/prelude_writer.h"
#include "pooler/session/unnamed_statement.h"

namespace cistern {

// What goes to a server ahead of a transaction: first it undoes what the last client left, and then
// it restores what this one has.
//
// The prelude is a transaction of its own, so the client's rollback cannot undo it. It has no Sync,
// so if it fails the server skips the client's request instead of running it with the wrong state.
class Prelude {
 public:
  Prelude(Conversation& talk, UnnamedStatement& unnamed)
      : talk_(talk), unnamed_(unnamed), writer_(talk) {}

  // Whether the server is known to hold something that the client must not find, or lacks
  // something of the client's.
  bool differs() const;

  struct Tasks {
    bool scrubs = false;    // removes whatever code may have left unseen
    bool resets = false;    // likewise, but only settings and the role
    bool replans = false;   // for a reason of the request's own
    bool writes = false;    // in a statement that is given to `run`
    bool in_place = false;  // the server has state of the client's that no prelude could restore
    bool closes_links = false;  // of dblink, as part of a scrub
    // If the request is a simple Query, its SQL. The prelude may then be left for that to send, by
    // ReplyQueue::query, with nothing in between.
    std::string_view query;
  };
  // These send a prelude, which ends with any further statements that are given to `run`. `epoch`
  // is the catalog's.
  void begin(Tasks tasks, std::uint64_t epoch);
  void run(std::string_view sql) { writer_.run(Step::Restore, sql); }
  void end();
  // Follows any prelude. If it fails it leaves a failed transaction, in which no read can run. So
  // the reads need not wait for it.
  void verify(const SharedReads& reads);

  // The request at the front of the queue, a prelude's, has failed. Returns whether the client may
  // fare better on another server.
  bool on_error(std::string_view code);

 private:
  using Form = PreludeWriter::Form;
  using Step = PreludeWriter::Step;

  bool can_join(std::string_view query) const;
  bool must_replan(bool scrubs, std::uint64_t epoch) const;
  bool lacks_definition(std::string_view name, std::string_view certainty) const;
  void discard_all();
  void undo_settings(bool scrubs, bool in_place);
  void scrub(std::uint64_t epoch, bool keeps_temp_tables);
  void remove(effect::Flags kind, std::size_t kept, Step step, const Routine& routine);
  void restore_settings();
  void set(std::string_view name, std::string_view value);

  Conversation& talk_;
  UnnamedStatement& unnamed_;
  PreludeWriter writer_;
};

}  // namespace cistern
