#pragma once

#include "pooler/session/conversation.h"
#include "pooler/session/scrub_sql.h"

namespace cistern {

// Sends a Prelude's statements, and knows which of them an error is about.
class PreludeWriter {
 public:
  explicit PreludeWriter(Conversation& talk) : talk_(talk) {}

  enum class Form : std::uint8_t {
    Parsed,    // each statement is parsed as the unnamed one
    Prepared,  // the same, but routines stay prepared on the server under their names
    Joined,    // all are the start of the client's own Query, which costs the server least
  };
  // What a statement is for, which decides what its failure means.
  enum class Step : std::uint8_t {
    Undo,
    Unlock,
    Disconnect,
    Reseed,
    Restore,
    SetConfig,
    CustomSetting,
    Verify
  };
  struct Sent {
    std::uint64_t end;  // the number of the request after it
    Step step;
    std::string setting;
  };

  void begin(Form form);
  void run(Step step, std::string_view sql, std::string_view setting = {});
  void run(Step step, const Routine& routine,
           std::optional<std::string_view> argument = std::nullopt);
  // Prepares one without running it, in any form but the last.
  void keep(Step step, const Routine& routine);
  bool has_kept(const Routine& routine) const;

  // The statement at the front of the queue. Null if that is none of these.
  const Sent* front() const;

 private:
  void note_sent(Step step, std::string_view setting = {});

  Conversation& talk_;
  std::vector<Sent> sent_;
  Form form_ = Form::Parsed;
};

}  // namespace cistern
