#include "pooler/config/setting_types.h"

#include <fmt/core.h>

#include <algorithm>

#include "pooler/config/command.h"

namespace cistern::setting_type {

using values::store;

namespace {

// In quotes where `read` would otherwise make something else of it. A value that needs them had
// them when it was set, and so lacks at least one kind.
std::string as_readable(const std::string& value, std::string_view (*read)(std::string_view)) {
  if (read(value) == value) return value;
  return fmt::format("{0}{1}{0}", value.contains('"') ? '\'' : '"', value);
}

std::string as_list_item(const std::string& item) {
  if (item.find_first_of(" \t\r\n\f\v;") == std::string::npos && item.find_first_of("\"'#") != 0) {
    return item;
  }
  return text::quoted(item, '"');
}

}  // namespace

Outcome Flag::parse(Settings& s, std::string_view text) const {
  return store(s.*field, values::parse_flag(text));
}

Outcome Integer::parse(Settings& s, std::string_view text) const {
  if (!word.empty() && text::equal_ignoring_case(values::bare_word(text), word)) {
    s.*field = word_value;
    return {};
  }
  return store(s.*field, values::parse_integer(text, min, max));
}

std::string Integer::show(const Settings& s) const {
  return s.*field == word_value && !word.empty() ? std::string(word) : std::to_string(s.*field);
}

std::string Integer::describe() const {
  if (!word.empty() && max == INT_MAX) return fmt::format("{}, or integer", word);
  if (!word.empty()) return fmt::format("{}, or {} to {}", word, word_value + 1, max);
  return max == INT_MAX ? "integer" : fmt::format("{} to {}", min, max);
}

Outcome Limit::parse(Settings& s, std::string_view text) const {
  return store(s.*field, values::parse_integer(values::bare_word(text) == "-1" ? "0" : text));
}

Outcome PoolSize::parse(Settings& s, std::string_view text) const {
  return store(s.*field, values::parse_pool_size(values::bare_word(text) == "-1" ? "0" : text));
}

std::string PoolSize::show(const Settings& s) const {
  return s.*field == kAutoPoolSize ? "auto" : std::to_string(s.*field);
}

Outcome FileMode::parse(Settings& s, std::string_view text) const {
  return store(s.*field, values::parse_file_mode(text));
}

// In decimal, as PgBouncer shows it, except where that would be read back as octal.
std::string FileMode::show(const Settings& s) const {
  return s.*field > 0777 ? fmt::format("{:#o}", s.*field) : std::to_string(s.*field);
}

Outcome Seconds::parse(Settings& s, std::string_view text) const {
  return store(s.*field, values::parse_seconds(text));
}

std::string Seconds::show(const Settings& s) const {
  return fmt::format("{:.16g}", std::chrono::duration<double>(s.*field).count());
}

Outcome Bytes::parse(Settings& s, std::string_view text) const {
  return store(s.*field, values::parse_bytes(text));
}

Outcome BytesOrAuto::parse(Settings& s, std::string_view text) const {
  if (!values::is_auto(text)) return store(s.*field, values::parse_bytes(text));
  (s.*field).reset();
  return {};
}

std::string BytesOrAuto::show(const Settings& s) const {
  const auto& bytes = s.*field;
  return bytes ? std::to_string(*bytes) : "auto";
}

Outcome Text::parse(Settings& s, std::string_view text) const {
  s.*field = text;
  return {};
}

Outcome Path::parse(Settings& s, std::string_view text) const {
  s.*field = values::unquoted(text);
  return {};
}

std::string Path::show(const Settings& s) const { return as_readable(s.*field, values::unquoted); }

Outcome Name::parse(Settings& s, std::string_view text) const {
  if (choices.empty()) {
    s.*field = values::bare_name(text);
    return {};
  }
  const auto position = values::parse_choice(text, choices);
  if (!position) return std::unexpected(position.error());
  s.*field = choices[*position];
  return {};
}

std::string Name::show(const Settings& s) const { return as_readable(s.*field, values::bare_name); }

Outcome List::parse(Settings& s, std::string_view text) const {
  auto items = values::parse_list(text);
  if (items && !choices.empty()) {
    for (std::string& item : *items) {
      const auto position = values::parse_choice(item, choices);
      if (!position) return std::unexpected(position.error());
      item = choices[*position];
    }
  }
  return store(s.*field, std::move(items));
}

std::string List::show(const Settings& s) const {
  std::string result;
  for (const std::string& item : s.*field) {
    if (!result.empty()) result += ',';
    result += as_list_item(item);
  }
  return result;
}

Outcome ListenAddress::parse(Settings& s, std::string_view text) const {
  text = values::bare_name(text);
  if (const auto parsed = HostAndPort::parse(text); !parsed && !text.empty()) {
    return std::unexpected(parsed.error());
  }
  s.*field = text;
  return {};
}

std::string ListenAddress::show(const Settings& s) const {
  return as_readable(s.*field, values::bare_name);
}

Outcome Networks::parse(Settings& s, std::string_view text) const {
  const auto items = values::parse_list(text);
  if (!items) return std::unexpected(items.error());
  std::vector<Network> networks;
  for (const std::string& item : *items) {
    if (Outcome read = store(networks.emplace_back(), Network::parse(item)); !read) return read;
  }
  s.*field = std::move(networks);
  return {};
}

std::string Networks::show(const Settings& s) const {
  std::string result;
  for (const Network& network : s.*field) result += (result.empty() ? "" : ",") + network.text();
  return result;
}

Outcome Command::parse(Settings& s, std::string_view text) const {
  if (const auto words = expand_command(text, {}); !words) return std::unexpected(words.error());
  s.*field = text;
  return {};
}

}  // namespace cistern::setting_type
