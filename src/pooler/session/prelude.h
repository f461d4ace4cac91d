#pragma once

#include "pooler/session/unnamed_statement.h"

namespace cistern {

// What goes to a server ahead of a transaction: first it undoes what the last client left, and then
// it restores what this one has.
//
// The prelude is a transaction of its own, so the client's rollback cannot undo it. It has no Sync,
// so if it fails the server skips the client's request instead of running it with the wrong state.
class Prelude {
 public:
  Prelude(Conversation& talk, UnnamedStatement& unnamed) : talk_(talk), unnamed_(unnamed) {}

  // Whether the server is known to hold something that the client must not find, or lacks
  // something of the client's.
  bool differs() const;

  struct Tasks {
    bool scrubs = false;   // removes whatever code may have left unseen
    bool replans = false;  // for a reason of the request's own
    bool writes = false;   // in a statement that is given to `run`
  };
  // These send a prelude, which ends with any further statements that are given to `run`. `epoch`
  // is the catalog's.
  void begin(Tasks tasks, std::uint64_t epoch);
  void run(std::string_view sql) { run(Step::Restore, sql); }
  void end();
  // Follows any prelude. If it fails it leaves a failed transaction, in which no read can run. So
  // the reads need not wait for it.
  void verify(const SharedReads& reads);

  // The request at the front of the queue, a prelude's, has failed. Returns whether the client may
  // fare better on another server.
  bool on_error(std::string_view code);

  // SQL that most preludes have, which stays prepared on the server under this name.
  struct Routine {
    std::string_view name;
    std::string_view sql;
  };

 private:
  enum class Step : std::uint8_t { Undo, Unlock, Restore, SetConfig, CustomSetting, Verify };
  struct Sent {
    std::uint64_t end;  // the number of the request after it
    Step step;
    std::string setting;
  };

  bool must_replan(bool scrubs, std::uint64_t epoch) const;
  bool lacks_definition(std::string_view name, std::string_view certainty) const;
  void run(Step step, std::string_view sql, std::string_view setting = {});
  void run(Step step, const Routine& routine,
           std::optional<std::string_view> argument = std::nullopt);
  void note_sent(Step step, std::string_view setting = {});
  void discard_all();
  void undo_settings(bool scrubs);
  void scrub(std::uint64_t epoch, bool keeps_temp_tables);
  void remove(effect::Flags kind, std::size_t kept, Step step, const Routine& routine);
  void restore_settings();
  void set(std::string_view name, std::string_view value);

  Conversation& talk_;
  UnnamedStatement& unnamed_;
  std::vector<Sent> sent_;
  bool keeps_routines_ = false;
};

}  // namespace cistern
