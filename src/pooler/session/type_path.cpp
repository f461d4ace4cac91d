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

void TypePath::note(const SqlEffects& request) {
  constexpr std::size_t kMostBytes = 1 << 10;
  for (const Fact& fact : request.facts) {
    if (!is_about_names(fact)) continue;
    Choice& choice = fact.kind == Fact::Kind::Path ? path_ : role_;
    if (fact.text.starts_with(kValue)) {
      choice = {fact.text};
      continue;
    }
    const bool reads_session = request.has(effect::kReadsSession);
    rests_on_session_ |= reads_session;
    lacks_values_ |= fact.text.empty();
    is_unpredictable_ |= fact.text.empty() || (reads_session && session_changed_) ||
                         choice.causes.size() > kMostBytes;
    if (!is_unpredictable_) choice.causes += fact.text;
  }
  session_changed_ |= request.has(effect::kAffectsPlans);
}

std::optional<std::string> TypePath::key(const Parameters& settings) const {
  if (is_unpredictable_) return std::nullopt;
  const auto text_of = [](const Choice& choice, std::string_view otherwise) {
    return plain(choice.value.empty() ? otherwise : std::string_view(choice.value).substr(1)) +
           choice.causes;
  };
  // The server's default is not known here, and may have "$user" too.
  std::string key = text_of(path_, settings.find("search_path").value_or("default $user"));
  if (key.contains("$user") || !path_.causes.empty()) {
    key += fmt::format(" {} {}", settings.find("session_authorization").value_or(""),
                       text_of(role_, settings.find("role").value_or("none")));
  }
  return fmt::format("{:x}={}", rests_on_session_ ? settings.hash() : 0, key);
}

void complete_type_path(SqlEffects& request, std::string_view sql,
                        std::optional<std::string_view> bind, bool lacks_values) {
  const bool takes_values = sql.contains('$');
  for (Fact& fact : request.facts) {
    if (!is_about_names(fact) || fact.text.starts_with(kValue)) continue;
    const auto number = text::whole_number<int>(std::exchange(fact.text, {}));
    if (sql.empty() || (takes_values && lacks_values)) continue;
    const std::string_view values = takes_values ? bind.value_or("") : "";
    fact.text = fmt::format("{}{:x}", kCause, stable_hash(values, stable_hash(sql)));
    for_each_text_parameter(bind.value_or(""), [&](int each, std::string_view value) {
      if (each == number) fact.text = kValue + std::string(value);
    });
  }
}

}  // namespace cistern
