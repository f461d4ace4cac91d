#pragma once

#include <functional>
#include <span>

#include "pooler/catalog/catalog.h"

namespace cistern {

// Finds which settings are made through helpers such as `set_context(name, value)`. PostgreSQL does
// not list custom settings, so a name that stays unknown has to pin. This scans each helper again,
// with the constants of its call in place of its parameters.
class SettingTracer {
 public:
  struct Callee {
    bool is_untraceable = false;       // it has effect::kUntraceable
    const Sources* sources = nullptr;  // null if no call can change that
  };
  using Finder = std::function<Callee(Mentions::Use, std::string_view name)>;

  static constexpr int kDeepestCall = 6;

  // `reached` is what the code that is to be traced may do through all that it names.
  SettingTracer(Finder find, effect::Flags reached);

  // Each returns what the code does to settings, with a Fact::Traced for each helper that it calls.
  // Nothing if that leaves anything untraceable.
  std::optional<SqlEffects> trace_request(std::string_view sql) &&;
  std::optional<SqlEffects> trace_function(const Sources& sources) &&;  // whatever its arguments

 private:
  bool trace_body(const Source& source, std::span<const NamedValue> parameters, int depth);
  bool trace(std::string_view code, const SqlEffects& scanned, int depth);
  bool trace_call(const Sources& sources, const ArgumentList& arguments, int depth);

  Finder find_;
  bool runs_strings_;  // so a helper may be called from one
  SqlEffects found_;
  std::size_t scanned_ = 0;  // bytes
};

}  // namespace cistern
