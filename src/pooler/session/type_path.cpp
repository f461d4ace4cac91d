#include "pooler/session/type_path.h"

#include <fmt/format.h>

#include "pooler/config/text.h"
#include "pooler/session/request_check.h"
#include "pooler/wire/hash.h"

namespace cistern {
namespace {

// The text of a completed fact begins with one of these, or is empty while it lacks its values.
constexpr char kValue = '=';
constexpr char kCause = '?';  // the same request is taken to choose the same value

// No other key is either of these.
constexpr std::string_view kUnforeseen = "unforeseen";
constexpr std::string_view kSeveral = "several";

bool is_about_names(const Fact& fact) {
  return fact.kind == Fact::Kind::Path || fact.kind == Fact::Kind::Role;
}

// However it is spelt.
std::string plain(std::string_view value) {
  std::string text = text::to_lower(value);
  std::erase_if(text, [](char c) { return c == ' ' || c == '"' || c == '\''; });
  return text;
}

}  // namespace

bool TypeKeys::match(const TypeKeys& held) const {
  const auto alike = [](auto& a, auto& b) { return a.empty() || b.empty() || a == b; };
  return alike(path, held.path) && alike(role, held.role);
}

void TypeKeys::bind(const TypeKeys& used, const SqlEffects& request) {
  const auto add = [](std::string& held, std::string_view key) {
    held = key != kUnforeseen && (held.empty() || held == key) ? key : kSeveral;
  };
  add(path, used.path);
  if (request.has(effect::kBindsRolesTypes)) add(role, used.role);
}

void TypePath::note(const SqlEffects& request) {
  constexpr std::size_t kMostBytes = 1 << 10;
  for (const Fact& fact : request.facts) {
    if (!is_about_names(fact)) continue;
    Choice& choice = fact.kind == Fact::Kind::Path ? path_ : role_;
    const bool is_spelt = fact.text.starts_with(kValue);
    // Or else the function may run before this.
    if (is_spelt && !request.has(effect::kBindsTypes)) {
      choice = {fact.text};
      continue;
    }
    const bool reads_session = !is_spelt && request.has(effect::kReadsSession);
    lacks_values_ |= fact.text.empty();
    choice.rests_on_session |= reads_session;
    choice.is_unforeseen |= fact.text.empty() || (reads_session && session_changed_) ||
                            choice.causes.size() > kMostBytes;
    if (!choice.is_unforeseen) choice.causes += fact.text;
  }
  session_changed_ |= request.has(effect::kAffectsPlans);
}

std::string TypePath::Choice::key(std::string_view of_session, const Parameters& settings) const {
  if (is_unforeseen) return std::string(kUnforeseen);
  return fmt::format("{:x}={}{}", rests_on_session ? settings.hash() : 0,
                     plain(value.empty() ? of_session : std::string_view(value).substr(1)), causes);
}

TypeKeys TypePath::keys(const Parameters& settings) const {
  TypeKeys keys{path_.key(settings.find("search_path").value_or("the default"), settings),
                role_.key(settings.find("role").value_or("none"), settings)};
  if (!role_.is_unforeseen)
    keys.role += fmt::format(" as {}", settings.find("session_authorization").value_or(""));
  return keys;
}

void complete_type_path(SqlEffects& request, std::string_view sql,
                        std::optional<std::string_view> bind, bool lacks_values) {
  for (Fact& fact : request.facts) {
    if (!is_about_names(fact) || fact.text.starts_with(kValue)) continue;
    const auto number = text::whole_number<int>(std::exchange(fact.text, {}));
    const bool takes_values = sql.contains('$');
    if (sql.empty() || (takes_values && lacks_values)) continue;
    const std::string_view values = takes_values ? bind.value_or("") : "";
    fact.text = fmt::format("{}{:x}", kCause, stable_hash(values, stable_hash(sql)));
    for_each_text_parameter(bind.value_or(""), [&](int each, std::string_view value) {
      if (each == number) fact.text = kValue + std::string(value);
    });
  }
}

}  // namespace cistern
