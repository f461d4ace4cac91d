#include "pooler/catalog/source_store.h"

#include "pooler/config/text.h"

namespace cistern {
namespace {

constexpr std::size_t kLongestSource = 16 << 10;
constexpr std::size_t kMostOverloads = 8;
// Beyond this, only functions that may set something themselves are kept, up to twice as much.
constexpr std::size_t kMostSourceBytes = 4 << 20;

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text::take_until(text, "\n");
  if (!text.empty()) text.remove_prefix(1);
  return line;
}

std::vector<std::string_view> take_list(std::string_view& text, char separator) {
  const std::string_view line = take_line(text);
  return line.empty() ? std::vector<std::string_view>() : text::split(line, separator);
}

// After an empty line come the parameters' types, their names, and the last ones' defaults.
std::optional<Signature> read_signature(std::string_view signature) {
  if (signature.empty()) return std::nullopt;
  take_line(signature);
  const auto types = take_list(signature, ' ');
  const auto names = take_list(signature, ',');
  const ArgumentList defaults = read_arguments(SqlLexer(signature));
  const std::size_t count = types.size();
  if ((!names.empty() && names.size() != count) || defaults.size() > count) return std::nullopt;
  Signature found{.parameters = ArgumentList(count), .required = count - defaults.size()};
  for (std::size_t i = 0; i < count; ++i) {
    found.types.push_back(text::whole_number<std::uint32_t>(types[i]).value_or(0));
    if (!names.empty()) found.parameters[i].name = names[i];
    if (i >= found.required) found.parameters[i].value = defaults[i - found.required].value;
  }
  return found;
}

}  // namespace

void SourceStore::add(std::string_view name, std::string_view language, std::string_view signature,
                      std::string_view body) {
  const bool fits = bytes_ < kMostSourceBytes ||
                    (bytes_ < 2 * kMostSourceBytes && text::to_lower(body).contains("set_config"));
  const bool is_readable = (language == "sql" || language == "plpgsql") && !body.empty() &&
                           body.size() <= kLongestSource;
  auto parameters = fits && is_readable ? read_signature(signature) : std::nullopt;
  if (!parameters) return rule_out(name);
  auto [entry, is_new] = by_name_.try_emplace(std::string(name));
  if (is_new) entry->second = std::make_shared<Sources>();
  if (!entry->second || entry->second->size() == kMostOverloads) return entry->second.reset();
  bytes_ += body.size();
  entry->second->push_back({std::string(name), std::move(*parameters), std::string(body)});
}

void SourceStore::rule_out(std::string_view name) { by_name_[std::string(name)].reset(); }

std::shared_ptr<const Sources> SourceStore::find(std::string_view name) const {
  const auto found = by_name_.find(absl::string_view(name.data(), name.size()));
  return found == by_name_.end() ? nullptr : found->second;
}

}  // namespace cistern
