#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/sql_lexer.h"

// Follows short constants from a call into the code that it runs.

namespace cistern {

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

// SQL or PL/pgSQL with a string in place of each parameter and variable that can have only one
// value. It is for scanning, and may not be fit to run.
std::string with_constants(std::string_view code, std::span<const NamedValue> parameters);

}  // namespace cistern
