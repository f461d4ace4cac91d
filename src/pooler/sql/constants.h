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

bool is_text_type(const Token& token);
// What a value is as text once it has that type. Nothing if the type may change it, as an integer
// drops zeros. Of booleans only truth is followed, which makes a setting local.
std::optional<std::string> as_constant(std::string_view value, std::uint32_t type);

// The value of the expression that `rest` reads next, if it is short and made of strings alone.
std::optional<std::string> constant_text(SqlLexer rest);

// A parameter or an argument.
struct NamedValue {
  std::string name;  // may be empty
  std::optional<std::string> value;
};
using ArgumentList = std::vector<NamedValue>;

// Reads a list up to its closing parenthesis, or to the end.
ArgumentList read_arguments(SqlLexer rest);
// The arguments of each call. Nothing if there is none, or the function may be reached otherwise.
std::optional<std::vector<ArgumentList>> calls_of(std::string_view function, std::string_view sql);

}  // namespace cistern
