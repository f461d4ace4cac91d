#include "pooler/session/residue.h"

#include <fmt/core.h>

#include <algorithm>

#include "pooler/session/session.h"

namespace cistern {
namespace {

bool sets(const SqlEffects& request, std::string_view name, bool even_indirectly) {
  return std::ranges::any_of(request.facts, [&](const Fact& fact) {
    return (fact.kind == Fact::Kind::Sets || fact.kind == Fact::Kind::Defines) &&
           fact.text == name && (even_indirectly || !fact.indirect);
  });
}

// Where one piece of code reads a setting and another sets it, the setting is taken to come first.
bool finds_undefined(const Fact& fact, const SqlEffects& request, const ClientSession& client) {
  const bool reads_first = fact.kind == Fact::Kind::ReadsFirst;
  if (fact.kind != Fact::Kind::Reads && !reads_first) return false;
  if (client.settings.find(fact.text) || client.rare().defined.find(fact.text)) return false;
  return (reads_first && !fact.indirect) || !sets(request, fact.text, !reads_first);
}

// For a path that is not known, and so is taken to be this client's alone.
std::string own_type_path(const ClientSession& client) { return std::to_string(client.id); }

// A path may have "$user" in it.
std::string type_path_of(const ClientSession& client) {
  const auto value = [&](const char* name) { return client.settings.find(name).value_or("\t"); };
  return fmt::format("{}\n{}\n{}", value("search_path"), value("role"),
                     value("session_authorization"));
}

}  // namespace

bool ServerNeeds::suits(const Residue& residue) const {
  const auto is_allowed = [this](auto& name) { return std::ranges::count(libraries, name) > 0; };
  const auto is_defined = [&](auto& name) { return residue.defined.find(name).has_value(); };
  const bool has_right_types = type_paths.empty() || residue.type_path.empty() ||
                               std::ranges::count(type_paths, residue.type_path) > 0;
  return has_right_types && std::ranges::all_of(residue.libraries, is_allowed) &&
         std::ranges::none_of(undefined, is_defined) && !(fresh_temp && residue.used_temp_tables);
}

std::optional<ServerNeeds> unmet_needs(const ClientSession& client, const ServerSession& server,
                                       const SqlEffects& request) {
  const Residue& residue = server.residue;
  if (residue.libraries.empty() && !residue.used_temp_tables && residue.type_path.empty() &&
      request.facts.empty()) {
    return {};
  }
  ServerNeeds needs{.libraries = client.rare().libraries};
  for (const Fact& fact : request.facts) {
    if (fact.kind == Fact::Kind::Library) needs.libraries.push_back(fact.text);
    if (finds_undefined(fact, request, client)) needs.undefined.push_back(fact.text);
  }
  // A transaction cannot leave its server once it is under way.
  if (request.has(effect::kBindsTypes | effect::kBegins))
    needs.type_paths = {type_path_of(client), own_type_path(client)};
  const auto temp_buffers = client.settings.find("temp_buffers");
  needs.fresh_temp = request.has(effect::kNeedsFreshTemp) ||
                     (temp_buffers && temp_buffers != server.settings.find("temp_buffers"));
  return needs.suits(residue) ? std::nullopt : std::optional(std::move(needs));
}

void note_bound_types(const ClientSession& client, bool moved, ServerSession& server) {
  std::string& bound = server.residue.type_path;
  std::string path = type_path_of(client);
  bound = moved || (!bound.empty() && bound != path) ? own_type_path(client) : std::move(path);
}

void define_on(ServerSession& server, std::string_view name) {
  constexpr std::size_t kMostBytes = 64 << 10;
  Parameters& defined = server.residue.defined;
  if (defined.find(name) || server.defined_at_login.find(name)) return;
  if (defined.bytes() < kMostBytes) return defined.set(name, "");
  server.tainted = true;
}

void note_definitions(const SqlEffects& request, ClientSession& client, ServerSession& server) {
  for (const Fact& fact : request.facts) {
    const bool defines = fact.kind == Fact::Kind::Defines || fact.kind == Fact::Kind::Sets;
    if (!defines || !is_custom_setting(fact.text)) continue;
    define_on(server, fact.text);
    // The probe finds what was set for the session.
    const auto before = client.rare().defined.find(fact.text);
    if (fact.kind == Fact::Kind::Defines && (!before || (before == "?" && !fact.indirect))) {
      client.change_rare().defined.set(fact.text, fact.indirect ? "?" : "");
    }
  }
}

}  // namespace cistern
