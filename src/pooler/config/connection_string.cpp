#include "pooler/config/connection_string.h"

#include <fmt/core.h>

#include "pooler/config/text.h"

namespace cistern {
namespace {

using ConnectionOptions = std::span<const ConnectionOption>;

std::string unknown_option(std::string_view name, ConnectionOptions options) {
  std::vector<std::string_view> names;
  for (const ConnectionOption& option : options) names.push_back(option.name);
  return fmt::format("unknown option \"{}\"{}", name, text::did_you_mean(name, names));
}

// Removes a value from `rest`, which starts just after the =.
values::Parsed<std::string> take_value(std::string_view& rest, ConnectionOptions options) {
  const bool after_blank = rest.find_first_of(text::kBlanks) == 0;
  rest = text::trim(rest);
  if (rest.starts_with('\'')) {
    auto quoted = text::take_quoted(rest);
    if (!quoted) return std::unexpected("its quote is not closed");
    return std::move(*quoted);
  }
  // Blanks may follow the =, but `user= host=db` is a template with a variable missing.
  const std::size_t equals = rest.find('=');
  if (after_blank && equals != rest.npos && find_option(options, rest.substr(0, equals))) {
    return std::unexpected("it has no value; write '' for an empty one");
  }
  return std::string(text::take_until(rest, text::kBlanks));
}

}  // namespace

const ConnectionOption* find_option(ConnectionOptions options, std::string_view name) {
  for (const ConnectionOption& option : options) {
    if (text::equal_ignoring_case(option.name, name)) return &option;
  }
  return nullptr;
}

std::vector<std::string> read_connection_string(std::string_view text, ConnectionOptions options) {
  std::vector<std::string> errors;
  const auto stop = [&errors](std::string message) {
    errors.push_back(std::move(message));
    return std::move(errors);
  };
  text = values::unquoted(text);
  bool after_password = false;
  while (!text::is_blank_or_comment(text)) {
    text = text::trim(text);
    const std::string_view name = text::take_until(text, "= \t");
    if (name.contains("://")) return stop("expected name=value options, not a URL");
    const ConnectionOption* option = find_option(options, name);
    // What follows a password may be more of it, so it must not be repeated in an error.
    if (!option && after_password) {
      return stop("unknown option after the password; a password with blanks needs single quotes");
    }
    text = text::trim(text);
    if (!text.starts_with('=')) return stop(fmt::format("expected = after \"{}\"", name));
    text.remove_prefix(1);

    const auto value = take_value(text, options);
    if (!value) return stop(fmt::format("{}: {}", name, value.error()));
    if (!option) {
      errors.push_back(unknown_option(name, options));
      continue;
    }
    if (const auto outcome = option->set(*value); !outcome) {
      errors.push_back(fmt::format("{}: {}", option->name, outcome.error()));
    }
    after_password = option->name == "password";
    // In `port=5432; the usual` the comment has begun, unless it was `port=5432; user=app`.
    if (!option->free_text && value->find_first_of(";#") != std::string::npos) {
      if (text.contains('=') || value->contains('=')) {
        return stop("options are separated by blanks, and a comment needs a blank before it");
      }
      break;
    }
  }
  return errors;
}

}  // namespace cistern
