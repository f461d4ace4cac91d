#pragma once

#include <span>

#include "pooler/session/reply_router.h"
#include "pooler/session/rewrites.h"

namespace cistern {

struct SequenceAnswers;

// Sends a client's SQL to run, once the server is ready for it: as it is, or changed so that it
// gives what a direct connection would. See rewrites.h for the changes. One more is that RESET
// returns a direct connection to its startup value, but this server to its own default, so
// statements of ours follow it.
class SqlSender {
 public:
  SqlSender(Conversation& talk, NamedStatements& named, EffectResolver& resolver,
            StateTracker& state, ReplyRouter& router)
      : talk_(talk), named_(named), resolver_(resolver), state_(state), router_(router) {}

  void begin_link();

  // `message` is the client's Query for exactly this SQL, or empty.
  void send_query(std::string_view sql, const SqlEffects& effects, std::string_view message);
  // Returns the name of the statement to bind instead, if any. `values` are as in a resolver's
  // request.
  std::optional<std::string_view> before_bind(std::string_view sql, std::string_view types,
                                              const SqlEffects& effects,
                                              std::optional<std::string_view> values);
  void after_execute();

  // In session mode, RESET is all that is looked for in SQL. Whether this is such a link.
  bool follows_only_resets() const {
    return !talk_.translates && talk_.mode == PoolMode::Session && talk_.rules->tracking &&
           !talk_.client->startup.empty();
  }
  // Returns whether `sql` has one, or DISCARD ALL. If so, it has filled `effects`.
  bool find_resets(std::string_view sql, SqlEffects& effects) const;
  // Sends a Query, or prepares `after_execute`, with nothing but the restoring of what is reset.
  void send_restoring(std::string_view sql, const SqlEffects& effects);
  void restore_after_execute(std::span<const SqlEffects::Reset> resets);

  // Tells the pooler if `sql` needs it to leave a database.
  void announce(std::string_view sql);

 private:
  std::optional<std::string> rewrite(std::string_view sql, const SqlEffects& effects,
                                     std::optional<std::string_view> values, bool simple);
  std::optional<std::string> answer_executed(std::string_view sql, const SequenceAnswers& answers,
                                             bool simple);
  std::vector<std::string> restores_after(const SqlEffects::Reset& reset) const;

  Conversation& talk_;
  NamedStatements& named_;
  EffectResolver& resolver_;
  StateTracker& state_;
  ReplyRouter& router_;
  std::size_t added_block_ = 0;  // to the SQL in hand; see SequenceAnswers
  // For the portal just bound.
  std::vector<std::string> restores_;
  std::optional<event::Signal> signal_;
};

}  // namespace cistern
