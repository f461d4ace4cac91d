#pragma once

#include <string>
#include <string_view>

// PostgreSQL stores views, policies, defaults and constraints as trees of nodes. Its dependencies
// name the users' objects in them, but not its own functions, so those are read from the tree. That
// takes no lock, as turning the tree back into SQL would.

namespace cistern {

// A regular expression for the trees that call a function that touches the session, or may give a
// string to a user's function.
std::string stateful_tree_pattern();

// Calls of the first kind as SQL, with each argument that is no constant as a column. A policy may
// have two trees, with a space between them.
std::string stateful_calls(std::string_view tree, bool of_policy = false);

// Likewise for the second kind. `functions` has a newline, an OID, a space and a name for each.
std::string users_calls(std::string_view tree, bool of_policy, std::string_view functions);

// One such argument.
std::string argument_sql(std::string_view node);

}  // namespace cistern
