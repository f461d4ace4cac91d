#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/sql_lexer.h"

// Follows short constants from a call into the code that it runs.

namespace cistern {

namespace type_oid {
constexpr std::uint32_t kBool = 16;
constexpr std::uint32_t kName = 19;
constexpr std::uint32_t kText = 25;
constexpr std::uint32_t kVarchar = 1043;
}  // namespace type_oid

// A type that keeps a text as it is, up to some length.
struct TextType {
  std::size_t tokens;  // that spell it
  std::size_t longest;
};
// The type that `rest` reads next, if it is one.
std::optional<TextType> text_type(SqlLexer rest);

// What a value is as text once it has that type. Nothing if the type may change it, as an integer
// drops zeros. Of booleans only truth is followed, which makes a setting local.
std::optional<std::string> as_constant(std::string_view value, std::uint32_t type);

// The value of the expression that `rest` reads next, if it is short and made of strings alone.
std::optional<std::string> constant_text(SqlLexer rest);

// A parameter or an argument.
struct NamedValue {
  std::string name;  // may be empty
  std::optional<std::string> value;

  auto operator<=>(const NamedValue&) const = default;
};
using ArgumentList = std::vector<NamedValue>;

// Reads a list up to its closing parenthesis, or to the end.
ArgumentList read_arguments(SqlLexer rest);

}  // namespace cistern
