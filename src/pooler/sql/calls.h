#pragma once

#include <absl/functional/function_ref.h>

#include "pooler/sql/constants.h"

// Finds the calls in SQL or PL/pgSQL, with the constants among their arguments.

namespace cistern {

struct FunctionCall {
  std::string function;
  ArgumentList arguments;
  bool takes_empty_as_null = false;  // the caller does, as by nullif(f(), '')

  auto operator<=>(const FunctionCall&) const = default;
};

// Those that are plain to see, each after the calls in its arguments. They include those in a
// string that begins a DO or an EXECUTE.
std::vector<FunctionCall> calls_in(std::string_view sql,
                                   absl::FunctionRef<bool(std::string_view)> is_wanted);

// The arguments of each call of one function. Nothing if there is none, or a string may hold
// another. Only a DO block's can, unless something `runs_strings`.
std::optional<std::vector<ArgumentList>> calls_of(std::string_view function, std::string_view sql,
                                                  bool runs_strings);

// Whether a body does nothing but return what one call of the function gives.
bool only_returns_call(std::string_view body, std::string_view function);

}  // namespace cistern
