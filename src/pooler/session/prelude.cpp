#include "pooler/session/prelude.h"

#include <algorithm>

#include "pooler/catalog/catalog_sql.h"
#include "pooler/catalog/knowledge.h"
#include "pooler/session/probe_sql.h"
#include "pooler/session/settings_sql.h"
#include "pooler/sql/transaction_control.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using namespace scrub_sql;

constexpr std::array<std::string_view, 2> kIdentity{"session_authorization", "role"};

bool same_identity(const Parameters& a, const Parameters& b) {
  return std::ranges::all_of(kIdentity, [&](auto name) { return a.find(name) == b.find(name); });
}

bool plan_alike(const Parameters& a, const Parameters& b) {
  bool alike = same_identity(a, b);
  for (const Parameters* each : {&a, &b}) {
    each->for_each([&](std::string_view name, std::string_view) {
      alike &= !(reads_constants(name) || is_custom_setting(name)) || a.find(name) == b.find(name);
    });
  }
  return alike;
}

}  // namespace

// A function's plan holds its constants as they were first read, and whatever IMMUTABLE functions
// gave, any of which may have been made to read the session a moment ago.
bool Prelude::must_replan(bool scrubs, std::uint64_t epoch) const {
  const ServerSession& server = talk_.server;
  if (scrubs && ((server.ran & effect::kFoldsSession) != 0 || server.catalog_epoch != epoch)) {
    return true;
  }
  const bool changes_hands =
      server.last_client != talk_.client->id || server.last_client == ClientSession::kOwn;
  return server.has_plans && changes_hands &&
         ((server.ran & effect::kAffectsPlans) != 0 ||
          !plan_alike(server.settings, talk_.client->settings));
}

bool Prelude::lacks_definition(std::string_view name, std::string_view certainty) const {
  return certainty.empty() && !talk_.server.residue.defined.find(name) &&
         !talk_.server.defined_at_login.find(name) && !talk_.server.tainted;
}

bool Prelude::differs() const {
  const ServerSession& server = talk_.server;
  const ClientSession& client = *talk_.client;
  if (server.settings != client.settings) return true;
  if (!client.rare_state) return !server.temp_tables.empty();
  const RareState& rare = *client.rare_state;
  bool lacks = std::ranges::any_of(rare.libraries, [&](const std::string& library) {
    return std::ranges::count(server.residue.libraries, library) == 0;
  });
  rare.defined.for_each(
      [&](auto name, auto certainty) { lacks |= lacks_definition(name, certainty); });
  return lacks || server.temp_tables != rare.temp_tables;
}

// The server parses a whole Query before it runs any of it, and so under the last client's
// settings. That rules out a client's own text, but for a BEGIN that is sure to be valid.
bool Prelude::can_join(std::string_view query) const {
  if (!talk_.tracks || talk_.shared != nullptr || !is_plain_begin(query)) return false;
  const ClientSession& client = *talk_.client;
  return !reveals_client(client.settings) && client.channels.empty() &&
         client.rare().temp_tables.empty() && client.rare().opening.empty();
}

void Prelude::begin(Tasks tasks, std::uint64_t epoch) {
  bool scrubs = tasks.scrubs;
  ServerSession& server = talk_.server;
  const RareState& rare = talk_.client->rare();
  const bool lacks_unlock = server.pool->lacks_unlock;
  if (scrubs && !(lacks_unlock ? server.baseline.outlasts_discard() : server.baseline.resettable)) {
    talk_.setback = Setback::Retry;
    return;
  }
  const bool disconnects = scrubs && (server.ran & effect::kReachesForeign) != 0;
  const bool closes_links = scrubs && tasks.closes_links;
  const bool reseeds = scrubs && (server.ran & effect::kDynamicSql) != 0 && server.version >= 13 &&
                       !server.pool->lacks_reseed;
  unnamed_.displace();
  if (scrubs && lacks_unlock) {
    discard_all();
    server.catalog_epoch = epoch;
    scrubs = false;
  }
  // SQL that deallocates and prepares may have put anything under their names.
  const bool tampered = (server.ran & (effect::kStatements | effect::kAnyStatement)) != 0;
  if (tampered) {
    for (const std::string_view name : std::exchange(server.statements.kept, {})) {
      server.statements.unused_names.emplace_back(name);
    }
  }
  // Should one be gone all the same, only a client that has just come here can try another server.
  const bool keeps_routines =
      talk_.tracks && !tampered && (scrubs || server.last_client != talk_.client->id);
  const Routine versions{kVersionsName, versions_row_sql()};
  const bool keeps_versions = server.has_sequence_cache && !writer_.has_kept(versions);
  const bool joins = !keeps_versions && can_join(tasks.query);
  writer_.begin(joins ? Form::Joined : keeps_routines ? Form::Prepared : Form::Parsed);
  // A table's statistics hold values from its rows, and outlast them.
  const bool annotated = scrubs && !server.temp_tables.empty() &&
                         (server.ran & (effect::kAnnotates | effect::kDynamicSql)) != 0;
  const bool keeps_temp_tables = !annotated && server.temp_tables == rare.temp_tables &&
                                 same_identity(server.settings, talk_.client->settings);
  const bool replans = tasks.replans || must_replan(scrubs, epoch);
  // A Query that cannot be parsed, for a setting's invalid bytes, fails at its first statement.
  rare.temp_tables.empty() && !tasks.writes
      ? writer_.run(joins ? Step::Restore : Step::Undo, kBegin)
      : writer_.run(Step::Undo, std::string(kBegin.sql) + ", READ WRITE");
  undo_settings(scrubs || tasks.resets, tasks.in_place);
  if (keeps_versions) writer_.keep(Step::Undo, versions);
  if (disconnects) writer_.run(Step::Disconnect, kDisconnect);
  if (closes_links) writer_.run(Step::Verify, kCloseLinks);
  if (reseeds) writer_.run(Step::Reseed, kReseed);
  if (replans) {
    writer_.run(Step::Undo, "DISCARD PLANS");
    server.has_plans = server.inherits_plans = false;
  }
  if (scrubs) {
    scrub(epoch, keeps_temp_tables);
  } else if (!keeps_temp_tables && !server.temp_tables.empty()) {
    writer_.run(Step::Undo, kDiscardTemp);
  }

  for (const std::string& library : rare.libraries) {
    if (std::ranges::count(server.residue.libraries, library) > 0) continue;
    run("LOAD " + quote_literal(library));
    server.residue.libraries.push_back(library);
  }
  restore_settings();
  if (keeps_temp_tables) return;
  for (const std::string& statement : rare.temp_tables) run(statement);
  server.temp_tables = rare.temp_tables;
  server.residue.used_temp_tables |= !rare.temp_tables.empty();
}

// The client's own time limit must not apply to the rest of the prelude.
void Prelude::end() {
  const Parameters& wanted = talk_.client->settings;
  if (const auto limit = wanted.find("statement_timeout")) set("statement_timeout", *limit);
  talk_.server.settings = wanted;
  writer_.run(Step::Restore, kCommit);
  // Or a Bind with no Parse before it would run that.
  if (!talk_.translates) talk_.queue.close(Role::Prelude, "");
}

void Prelude::verify(const SharedReads& reads) {
  if (!reads.isolated && !reads.name_anything()) return;
  writer_.begin(Form::Prepared);
  writer_.run(Step::Undo, kBegin);
  if (reads.isolated)
    writer_.run(Step::Verify, {"_cistern_code", code_check_sql()}, reads.code_version);
  for (const std::string& name : reads.relations)
    writer_.run(Step::Verify, {"_cistern_relation", relation_check_sql()}, name);
  for (const std::string& name : reads.functions)
    writer_.run(Step::Verify, {"_cistern_function", function_check_sql()}, name);
  writer_.run(Step::Undo, kCommit);
}

void Prelude::discard_all() {
  writer_.begin(Form::Parsed);
  writer_.run(Step::Undo, "DISCARD ALL");
  ServerSession& server = talk_.server;
  server.settings = {};
  server.statements = {.clock = server.statements.clock};
  server.temp_tables.clear();
  server.ran = server.reader = 0;
  server.has_plans = server.inherits_plans = false;
  server.has_sequence_values = server.has_sequence_cache = false;
}

// RESET ALL cannot fail, and undoes even a setting that the login has no right to make. But it is
// not for a server whose clients share settings that nobody tracks.
void Prelude::undo_settings(bool scrubs, bool in_place) {
  ServerSession& server = talk_.server;
  const Parameters& wanted = talk_.client->settings;
  // What it has set unseen may be its role or its time limit, too.
  if (in_place && server.tainted && server.settings == wanted) return;
  const Parameters held = server.settings;
  const bool has_identity = !same_identity(held, {});
  bool drops_one = false;
  held.for_each([&](std::string_view name, std::string_view) {
    drops_one |= !is_identity_setting(name) && !wanted.find(name);
  });
  const bool prefers_all =
      held.find("statement_timeout") || (drops_one && (talk_.tracks || has_identity));
  const bool resets_all = server.baseline.resettable && (scrubs || (prefers_all && !in_place));
  if (resets_all) writer_.run(Step::Undo, kResetAll);
  // The server reports each change of the session's user, but not of the role.
  if (has_identity || (scrubs && server.reported.find("session_authorization") != server.user)) {
    writer_.run(Step::Undo, "RESET SESSION AUTHORIZATION");
  }
  if (scrubs || has_identity) writer_.run(Step::Undo, kResetRole);
  held.for_each([&](std::string_view name, std::string_view) {
    const bool is_unwanted = !wanted.find(name) || (in_place && name == "statement_timeout");
    const bool resets = !resets_all && !is_identity_setting(name) && is_unwanted;
    if (resets) writer_.run(Step::Undo, reset_sql(name));
    if (resets || resets_all || is_identity_setting(name)) server.settings.erase(name);
  });
}

// What must stay cannot be told apart, so then the server is given up if it has anything more.
void Prelude::remove(effect::Flags kind, std::size_t kept, Step step, const Routine& routine) {
  kept == 0 ? writer_.run(step, routine) : writer_.run(Step::Undo, count_check_sql(kind, kept));
}

void Prelude::scrub(std::uint64_t epoch, bool keeps_temp_tables) {
  ServerSession& server = talk_.server;
  const Baseline& baseline = server.baseline;
  remove(effect::kHeldCursors, baseline.held_cursors, Step::Undo, kCloseAll);
  writer_.run(Step::Undo, kUnlisten);
  remove(effect::kTempObjects,
         baseline.temp_objects + (keeps_temp_tables ? server.temp_tables.size() : 0), Step::Undo,
         kDiscardTemp);
  if (baseline.has_empty_tables()) writer_.run(Step::Undo, no_temp_rows_sql());
  remove(effect::kAdvisoryLocks, baseline.advisory_locks, Step::Unlock, kUnlock);
  // This would throw away the numbers in the cache too; see Sequences.
  if (!server.has_sequence_cache) {
    writer_.run(Step::Undo, kDiscardSequences);
    server.has_sequence_values = false;
  }
  server.ran = server.reader = 0;
  server.catalog_epoch = epoch;
}

// With the login's privileges, or with those of the role if that is a superuser.
void Prelude::restore_settings() {
  const ClientSession& client = *talk_.client;
  const auto restore_identity = [&] {
    for (const std::string_view name : kIdentity) {
      if (const auto value = client.settings.find(name)) set(name, *value);
    }
  };
  const bool role_is_mightier = client.reported->find("is_superuser") == "on" &&
                                client.reported_at_login->find("is_superuser") == "off";
  if (role_is_mightier) restore_identity();
  client.settings.for_each([&](std::string_view name, std::string_view value) {
    if (!is_identity_setting(name) && name != "statement_timeout") set(name, value);
  });
  client.rare().defined.for_each([&](std::string_view name, std::string_view certainty) {
    if (!lacks_definition(name, certainty)) return;
    writer_.run(Step::CustomSetting, reset_sql(name), name);
    define_on(talk_.server, name);
  });
  if (!role_is_mightier) restore_identity();
}

void Prelude::set(std::string_view name, std::string_view value) {
  if (talk_.server.settings.find(name) == value) return;
  std::vector<std::string> statements;
  const bool may_call = !talk_.server.pool->lacks_set_config;
  add_set_sql(name, value, {.may_call_set_config = may_call}, statements);
  const bool custom = is_custom_setting(name);
  for (const std::string& sql : statements) {
    const bool calls = may_call && sql.starts_with("SELECT");
    writer_.run(custom ? Step::CustomSetting : calls ? Step::SetConfig : Step::Restore, sql, name);
  }
  if (custom) define_on(talk_.server, name);
}

bool Prelude::on_error(std::string_view code) {
  const PreludeWriter::Sent* failed = writer_.front();
  if (failed == nullptr) return true;
  SessionContext& pool = *talk_.server.pool;
  ClientSession& client = *talk_.client;
  const bool denied = code == sqlstate::kInsufficientPrivilege;
  switch (failed->step) {
    case Step::Unlock: pool.lacks_unlock = pool.lacks_unlock || denied; [[fallthrough]];
    case Step::Undo: return true;
    case Step::Disconnect: pool.lacks_disconnect = pool.lacks_disconnect || denied; return true;
    case Step::Reseed: pool.lacks_reseed = pool.lacks_reseed || denied; return true;
    case Step::Verify:
      denied ? void(pool.lacks_catalog = true) : pool.knowledge.outdate();
      return true;
    case Step::SetConfig:
      if (denied && !pool.lacks_set_config.exchange(true)) return true;
      break;
    case Step::CustomSetting:
      // A library that claims the name has been loaded here, which on a direct connection drops a
      // setting that it does not know or accept.
      if (client.id == ClientSession::kOwn || (!code.starts_with("42") && code != "22023")) break;
      client.settings.erase(failed->setting);
      client.startup.erase(failed->setting);
      client.change_rare().defined.erase(failed->setting);
      return true;
    case Step::Restore: break;
  }
  return client.id != ClientSession::kOwn &&
         !std::exchange(client.change_rare().restore_failed, true);
}

}  // namespace cistern
