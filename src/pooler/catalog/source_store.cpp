#include "pooler/catalog/source_store.h"

#include "pooler/config/text.h"

namespace cistern {
namespace {

constexpr std::size_t kLongestSource = 16 << 10;
constexpr std::size_t kMostOverloads = 8;
// Beyond this, only functions that may set something themselves are kept, up to twice as much.
constexpr std::size_t kMostSourceBytes = 4 << 20;

bool has_word(std::string_view body, std::string_view word) {
  SqlLexer lexer(body);
  Token token = lexer.next();
  while (token && !token.is(word)) token = lexer.next();
  return static_cast<bool>(token);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text::take_until(text, "\n");
  if (!text.empty()) text.remove_prefix(1);
  return line;
}

// After an empty line come the number of parameters, their names, and the last ones' defaults.
std::optional<Source> source_of(std::string_view language, std::string_view signature,
                                std::string_view body) {
  take_line(signature);
  const auto count = text::whole_number<std::uint8_t>(take_line(signature));
  const std::string_view joined = take_line(signature);
  const auto names = joined.empty() ? std::vector<std::string_view>() : text::split(joined, ',');
  const ArgumentList defaults = read_arguments(SqlLexer(signature));
  if (!count || (!names.empty() && names.size() != *count) || defaults.size() > *count)
    return std::nullopt;
  Source source{.parameters = ArgumentList(*count),
                .required = *count - defaults.size(),
                .has_columns = has_word(body, language == "sql" ? "from" : "use_column"),
                .body = std::string(body)};
  for (std::size_t i = 0; i < *count; ++i) {
    if (!names.empty()) source.parameters[i].name = names[i];
    if (i >= source.required) source.parameters[i].value = defaults[i - source.required].value;
  }
  return source;
}

}  // namespace

void SourceStore::add(std::string_view name, std::string_view language, std::string_view signature,
                      std::string_view body) {
  const bool fits = bytes_ < kMostSourceBytes ||
                    (bytes_ < 2 * kMostSourceBytes && text::to_lower(body).contains("set_config"));
  const bool is_readable = (language == "sql" || language == "plpgsql") && !body.empty() &&
                           body.size() <= kLongestSource;
  auto source = fits && is_readable ? source_of(language, signature, body) : std::nullopt;
  if (!source) return rule_out(name);
  auto [entry, is_new] = by_name_.try_emplace(std::string(name));
  if (is_new) entry->second = std::make_shared<Sources>();
  if (!entry->second || entry->second->size() == kMostOverloads) return entry->second.reset();
  bytes_ += body.size();
  entry->second->push_back(std::move(*source));
}

void SourceStore::rule_out(std::string_view name) { by_name_[std::string(name)].reset(); }

std::shared_ptr<const Sources> SourceStore::find(std::string_view name) const {
  const auto found = by_name_.find(absl::string_view(name.data(), name.size()));
  return found == by_name_.end() ? nullptr : found->second;
}

}  // namespace cistern
