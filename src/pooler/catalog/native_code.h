#pragma once

#include <string_view>

#include "pooler/sql/effects.h"

namespace cistern {

// A function in C, whose code cannot be read.
struct NativeFunction {
  std::string_view name;
  std::string_view extension;  // empty if it belongs to none, or that is unknown
  std::string_view symbol;
  bool is_volatile;
  bool is_immutable = false;
};

// Adds what it is known to do, or must be assumed to.
void add_native_effects(const NativeFunction& function, SqlEffects& effects);

// Adds what a listed function of this name does, for when there may be one that cannot be seen.
// `is_taken` says that another function of that name has been.
void add_effects_of_name(std::string_view name, bool is_taken, SqlEffects& effects);

}  // namespace cistern
