#include "pooler/session/setting_changes.h"

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

bool lists(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

void include(std::vector<std::string>& names, std::string_view name) {
  if (!lists(names, name)) names.emplace_back(name);
}

}  // namespace

void SettingChanges::begin_link() {
  names_.clear();
  guesses_.clear();
  reset_.clear();
  set_commands_ = 0;
  hidden_resets_.clear();
  local_resets_.clear();
  chose_no_role_ = false;
  rolled_back_ = unexplained_report_ = was_mightier_ = discarded_ = false;
}

void SettingChanges::begin_transaction() {
  reported_at_start_ = talk_.client->reported->hash();
  discarded_ = false;
}

void SettingChanges::note(const SqlEffects& request) {
  constexpr std::size_t kMostGuesses = 1000;
  set_commands_ += static_cast<std::int64_t>(request.set_commands);
  if (request.has(effect::kHiddenReset)) note_hidden_resets(request);
  chose_no_role_ |= request.has(effect::kDropsRole) || request.has(Fact::Kind::Role, "=none");
  if (request.has(effect::kSettings)) was_mightier_ |= is_mightier();
  for (const Fact& fact : request.facts) {
    if (fact.kind == Fact::Kind::Sets && !fact.indirect) {
      include(names_, fact.text);
      std::erase(reset_, fact.text);
    } else if (fact.kind == Fact::Kind::Sets ||
               (fact.kind == Fact::Kind::MaySet && guesses_.size() < kMostGuesses)) {
      include(guesses_, fact.text);
    }
  }
  // What is found out only now ran before the DISCARD ALL.
  if (discarded_) forget_changes_to_login();
  // Where one request both sets and resets a name, the probe's value decides as well as it can.
  for (const SqlEffects::Reset& reset : request.resets) {
    if (reset.local || request.set_commands > reset.ordinal) continue;
    if (!reset.name.empty()) include(reset_, reset.name);
    if (reset.name.empty())
      talk_.client->settings.for_each([this](auto name, auto) { include(reset_, name); });
  }
}

void SettingChanges::note_hidden_resets(const SqlEffects& request) {
  request.for_each(Fact::Kind::Resets, [this](auto& name) { include(hidden_resets_, name); });
  request.for_each(Fact::Kind::ResetsLocally, [this](auto& name) { include(local_resets_, name); });
  if (hidden_resets_.empty() && local_resets_.empty()) include(hidden_resets_, "");
}

std::vector<LostSetting> SettingChanges::lost_startup_values() const {
  std::vector<LostSetting> lost;
  const ClientSession& client = *talk_.client;
  const bool wants_role = !chose_no_role_ && client.settings.find("role") != "none";
  client.startup.for_each([&](std::string_view name, std::string_view value) {
    const bool is_identity = is_identity_setting(name);
    if (is_identity ? name != "role" || !wants_role : is_custom_setting(name)) return;
    const bool lasts = lists(hidden_resets_, name) || (!is_identity && lists(hidden_resets_, ""));
    if (lasts != lists(local_resets_, name)) lost.push_back({name, value, !lasts});
  });
  return lost;
}

bool SettingChanges::is_mightier() const {
  const ClientSession& client = *talk_.client;
  return client.reported != client.reported_at_login &&
         client.reported->find("is_superuser") == "on" &&
         client.reported_at_login->find("is_superuser") == "off";
}

void SettingChanges::forget_changes_to_login() {
  for (auto* list : {&names_, &guesses_}) {
    std::erase_if(*list, [this](const std::string& name) {
      return is_identity_setting(name) || talk_.client->startup.find(name);
    });
  }
}

effect::Flags SettingChanges::on_discard_all() {
  ClientSession& client = *talk_.client;
  talk_.server.settings = {};
  discarded_ = true;
  forget_changes_to_login();
  // A custom setting, once named, stays defined and empty.
  client.settings.for_each([&](std::string_view name, std::string_view) {
    if (is_custom_setting(name) && !client.startup.find(name) && talk_.tracks)
      client.change_rare().defined.set(name, "");
  });
  reset_ = names_;
  client.settings = client.startup;
  return names_.empty() ? 0 : effect::kAnySetting;
}

void SettingChanges::report_parameters(bool discarded) {
  ClientSession& client = *talk_.client;
  const Parameters& values = discarded ? *client.reported_at_login : talk_.server.reported;
  const bool in_transaction = talk_.queue.status() != 'I';
  if (!in_transaction && client.rare_state) client.rare_state->reverted.reset();
  if (values.hash() == client.reported->hash()) return;
  if (in_transaction && talk_.tracks && !client.rare().reverted)
    client.change_rare().reverted = client.reported;
  values.for_each([&](std::string_view name, std::string_view value) {
    if (client.reported->find(name) == value) return;
    write_parameter_status(*talk_.to_client, name, value);
    const std::string lower = text::to_lower(name);
    unexplained_report_ |= !lists(names_, lower == "is_superuser" ? "role" : lower);
    // Only some servers report the first two, so a startup packet cannot count on them.
    const bool follows = lower == "search_path" || lower == "scram_iterations" ||
                         lower == "session_authorization" ||
                         lists(talk_.rules->tracked_parameters, lower);
    if (!talk_.tracks && !discarded && follows) {
      client.settings.set(lower, value);
      talk_.server.settings.set(lower, value);
    }
  });
  client.reported = std::make_shared<const Parameters>(values);
  if (discarded) reported_at_start_ = values.hash();
}

effect::Flags SettingChanges::end_transaction(effect::Flags noted) {
  local_resets_.clear();
  set_commands_ = 0;
  // A reported parameter changed unseen, as when the server's configuration was reloaded.
  const bool unexplained = std::exchange(unexplained_report_, false) &&
                           talk_.client->reported->hash() != reported_at_start_;
  if ((noted & effect::kSettings) == 0 && !unexplained) {
    rolled_back_ = false;
    return 0;
  }
  // A SET that was undone may name something that cannot be set, or is back at its default. And
  // only the whole list says which settings need a superuser.
  return unexplained || rolled_back_ || was_mightier_ || is_mightier() ? effect::kAnySetting : 0;
}

std::vector<std::string> SettingChanges::names_to_ask(
    effect::Flags flags, const std::vector<std::string>& guesses) const {
  std::vector<std::string> names = names_;
  for (const auto* list : {&guesses_, &guesses}) {
    for (const std::string& name : *list) {
      if (is_custom_setting(name)) include(names, name);
    }
  }
  if ((flags & effect::kAnySetting) != 0) {
    talk_.server.settings.for_each([&](auto name, auto) { include(names, name); });
  }
  return names;
}

// A name that was only guessed at, and is empty, may be so because of another client.
void SettingChanges::drop_others_definitions(Parameters& found) {
  ClientSession& client = *talk_.client;
  Parameters(found).for_each([&](std::string_view name, std::string_view value) {
    if (!is_custom_setting(name)) return;
    const bool was_defined = talk_.server.residue.defined.find(name).has_value();
    define_on(talk_.server, name);
    // Set to empty is not the same as reset, once a library or a default gives it a value.
    if (value.empty() && lists(reset_, name) && !client.startup.find(name) && !rolled_back_) {
      client.change_rare().defined.set(name, "");
      return found.erase(name);
    }
    if (!value.empty() || lists(names_, name) || talk_.server.settings.find(name)) return;
    if (was_defined) found.erase(name);
    if (was_defined && lists(guesses_, name) && !client.rare().defined.find(name)) {
      client.change_rare().defined.set(name, "?");
    }
  });
}

bool SettingChanges::adopt(ProbeResult& found, effect::Flags asked) {
  ServerSession& server = talk_.server;
  ClientSession& client = *talk_.client;
  // SET SESSION AUTHORIZATION sets the role to none too.
  const auto was_set = [this](auto name) { return lists(names_, name) || lists(guesses_, name); };
  const bool role_was_set =
      was_set("role") || was_set("session_authorization") || client.settings.find("role") == "none";
  drop_default_identity(found.settings, server.user, role_was_set);
  drop_others_definitions(found.settings);
  const bool travels = is_mightier() || client.reported_at_login->find("is_superuser") == "on" ||
                       std::ranges::all_of(found.privileged, [&](const std::string& name) {
                         return client.startup.find(name) == found.settings.find(name);
                       });

  if ((asked & effect::kAnySetting) != 0) server.settings = {};
  server.settings.overlay(found.settings);
  // What the server has reset, a direct connection would have back at its startup value.
  client.settings = client.startup;
  server.settings.for_each([&](std::string_view name, std::string_view value) {
    // A custom setting that has been reset cannot be told from one that is empty.
    const bool reset = (lists(hidden_resets_, name) || lists(hidden_resets_, "")) &&
                       value.empty() && is_custom_setting(name) && client.startup.find(name);
    if (!reset) client.settings.set(name, value);
  });
  const std::int64_t still_to_run = set_commands_;
  begin_link();
  set_commands_ = still_to_run;
  return travels;
}

}  // namespace cistern
