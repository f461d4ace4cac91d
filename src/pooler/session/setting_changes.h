#pragma once

#include "pooler/session/conversation.h"
#include "pooler/session/probe.h"
#include "pooler/session/settings_sql.h"

namespace cistern {

// Follows a transaction's changes of settings: which names to ask for, what the answer means for
// the client, and what the client must be told.
class SettingChanges {
 public:
  explicit SettingChanges(Conversation& talk) : talk_(talk) {}

  void begin_link();
  void begin_transaction();
  void note(const SqlEffects& request);
  void on_rollback() { rolled_back_ = true; }
  // A SET or RESET has run. Returns false if no request was seen to have it.
  bool on_set_command() { return set_commands_-- > 0; }
  // These return what else must be probed.
  effect::Flags on_discard_all();
  effect::Flags end_transaction(effect::Flags noted);

  // A RESET in stored code takes this server to its own default, where a direct connection returns
  // to the client's startup value. These may have been lost so, and the server can tell if they
  // were.
  std::vector<LostSetting> lost_startup_values() const;

  // Tells the client of changed parameters, ahead of a ReadyForQuery. After DISCARD ALL those are
  // the ones that it had at login.
  void report_parameters(bool discarded);

  // The names that a probe for `flags` must ask for. `guesses` are custom ones that may be set.
  std::vector<std::string> names_to_ask(effect::Flags flags,
                                        const std::vector<std::string>& guesses) const;
  // Takes the findings of that probe. Returns false if they include a setting that cannot travel.
  bool adopt(ProbeResult& found, effect::Flags asked);
  bool has_unexplained_report() const { return unexplained_report_; }

 private:
  void note_hidden_resets(const SqlEffects& request);
  bool is_mightier() const;
  void forget_changes_to_login();
  void drop_others_definitions(Parameters& found);

  Conversation& talk_;
  std::vector<std::string> names_;          // that the client's own SQL sets
  std::vector<std::string> guesses_;        // that code may have set
  std::vector<std::string> reset_;          // those of either kind that were last named by a RESET
  std::vector<std::string> hidden_resets_;  // see Fact::Resets
  std::vector<std::string> local_resets_;
  std::int64_t set_commands_ = 0;  // still to run
  std::uint64_t reported_at_start_ = 0;
  bool chose_no_role_ = false;  // which looks like a RESET ROLE afterwards
  bool rolled_back_ = false;
  bool unexplained_report_ = false;  // of a parameter that the SQL did not name
  bool was_mightier_ = false;        // it has had a role that is a superuser, as its login is not
  bool discarded_ = false;           // by DISCARD ALL, and nothing has run since
};

}  // namespace cistern
