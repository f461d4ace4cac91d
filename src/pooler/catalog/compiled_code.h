#pragma once

#include <string_view>
#include <vector>

// A server compiles a function in PL/pgSQL once, and what it finds then serves every later caller.

namespace cistern {

// Whether `body` declares a variable by one of these names, which search_path must resolve: a type
// or a table's rows as `name`, or a column's type as `table.column`.
bool declares_type(std::string_view body, const std::vector<std::string_view>& names);

// Whether `body` has a constant such as 'now', which a plan keeps as the time of its making.
bool has_time_constant(std::string_view body);

// Whether it asks for the time, a random number or the like.
bool calls_varying_function(std::string_view body);

}  // namespace cistern
