#pragma once

#include <string>
#include <string_view>

// PostgreSQL stores views, policies, defaults and constraints as trees of nodes. Its dependencies
// name the users' objects in them, but not its own functions, so those are read from the tree. That
// takes no lock, as turning the tree back into SQL would.

namespace cistern {

// A regular expression for the trees that call a function that touches the session.
std::string stateful_tree_pattern();

// Those calls as SQL, with each argument that is no constant as a column. A policy may have two
// trees, with a space between them.
std::string stateful_calls(std::string_view tree, bool of_policy = false);

// One such argument.
std::string argument_sql(std::string_view node);

}  // namespace cistern
