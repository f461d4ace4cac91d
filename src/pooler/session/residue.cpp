#include "pooler/session/residue.h"

#include <algorithm>

#include "pooler/config/text.h"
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

// However it is spelt, and never empty.
std::string type_path_of(const ClientSession& client, std::string_view new_path) {
  if (new_path.empty()) new_path = client.settings.find("search_path").value_or("the default");
  std::string path = '=' + text::to_lower(new_path);
  std::erase_if(path, [](char c) { return c == ' ' || c == '"' || c == '\''; });
  return path;
}

}  // namespace

bool ServerNeeds::suits(const Residue& residue) const {
  const auto is_allowed = [this](auto& name) { return std::ranges::count(libraries, name) > 0; };
  const auto is_defined = [&](auto& name) { return residue.defined.find(name).has_value(); };
  const bool has_right_types =
      type_path.empty() || residue.type_path.empty() || type_path == residue.type_path;
  return has_right_types && std::ranges::all_of(residue.libraries, is_allowed) &&
         std::ranges::none_of(undefined, is_defined) && !(fresh_temp && residue.used_temp_tables);
}

std::optional<ServerNeeds> unmet_needs(const ClientSession& client, const ServerSession& server,
                                       const SqlEffects& request,
                                       std::optional<std::string_view> new_path) {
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
  // A transaction's later queries may call such a function.
  const bool is_first_query = new_path ? !request.has(effect::kUtility)
                                       : request.has(effect::kBegins) && !request.mentions.empty();
  if (request.has(effect::kBindsTypes) || is_first_query) {
    request.for_each(Fact::Kind::Path, [&](const std::string& path) { new_path = path; });
    needs.type_path = type_path_of(client, new_path.value_or(""));
  }
  const auto temp_buffers = client.settings.find("temp_buffers");
  needs.fresh_temp = request.has(effect::kNeedsFreshTemp) ||
                     (temp_buffers && temp_buffers != server.settings.find("temp_buffers"));
  return needs.suits(residue) ? std::nullopt : std::optional(std::move(needs));
}

void note_bound_types(const ClientSession& client, std::string_view new_path,
                      ServerSession& server) {
  std::string& bound = server.residue.type_path;
  std::string path = type_path_of(client, new_path);
  bound = bound.empty() || bound == path ? std::move(path) : "several";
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
