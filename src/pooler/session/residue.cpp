#include "pooler/session/residue.h"

#include <algorithm>

#include "pooler/session/session.h"

namespace cistern {
namespace {

constexpr std::size_t kMostNameBytes = 64 << 10;  // that are remembered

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

}  // namespace

bool ServerNeeds::suits(const Residue& residue) const {
  const auto is_allowed = [this](auto& name) { return std::ranges::count(libraries, name) > 0; };
  const auto is_defined = [&](auto& name) { return residue.defined.find(name).has_value(); };
  return types.match(residue.types) && std::ranges::all_of(residue.libraries, is_allowed) &&
         std::ranges::none_of(undefined, is_defined) && !(fresh_temp && residue.used_temp_tables);
}

std::optional<ServerNeeds> unmet_needs(const ClientSession& client, const ServerSession& server,
                                       const SqlEffects& request, const TypePath* opening) {
  const Residue& residue = server.residue;
  if (residue.libraries.empty() && !residue.used_temp_tables && residue.types.path.empty() &&
      request.facts.empty()) {
    return {};
  }
  ServerNeeds needs{.libraries = client.rare().libraries};
  for (const Fact& fact : request.facts) {
    if (fact.kind == Fact::Kind::Library) needs.libraries.push_back(fact.text);
    if (finds_undefined(fact, request, client)) needs.undefined.push_back(fact.text);
  }
  // A transaction's later queries may call such a function.
  const bool is_first_query = opening != nullptr
                                  ? !request.has(effect::kUtility)
                                  : request.has(effect::kBegins) && !request.mentions.empty();
  if (request.has(effect::kBindsTypes) || is_first_query) {
    TypePath path = opening != nullptr ? *opening : TypePath();
    path.note(request);
    const bool bind_decides =
        opening != nullptr && path.lacks_values() && !request.has(effect::kBindsTypes);
    if (!bind_decides) needs.types = path.keys(client.settings);
  }
  const auto temp_buffers = client.settings.find("temp_buffers");
  needs.fresh_temp = request.has(effect::kNeedsFreshTemp) ||
                     (temp_buffers && temp_buffers != server.settings.find("temp_buffers"));
  return needs.suits(residue) ? std::nullopt : std::optional(std::move(needs));
}

void define_on(ServerSession& server, std::string_view name) {
  Parameters& defined = server.residue.defined;
  if (defined.find(name) || server.defined_at_login.find(name)) return;
  if (defined.bytes() < kMostNameBytes) return defined.set(name, "");
  server.tainted = true;
}

void note_definitions(const SqlEffects& request, ClientSession& client, ServerSession& server) {
  for (const Fact& fact : request.facts) {
    const bool defines = fact.kind == Fact::Kind::Defines || fact.kind == Fact::Kind::Sets;
    if (!defines || !is_custom_setting(fact.text)) continue;
    define_on(server, fact.text);
    // A function's argument may be mere data, of which there is no end.
    if (fact.indirect && client.rare().defined.bytes() >= kMostNameBytes) continue;
    // The probe finds what was set for the session.
    const auto before = client.rare().defined.find(fact.text);
    if (fact.kind == Fact::Kind::Defines && (!before || (before == "?" && !fact.indirect))) {
      client.change_rare().defined.set(fact.text, fact.indirect ? "?" : "");
    }
  }
}

}  // namespace cistern
