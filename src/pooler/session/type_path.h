#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pooler/session/parameters.h"
#include "pooler/sql/effects.h"

namespace cistern {

// What decides in which schemas a function finds its variables' types: search_path, and the role
// for which "$user" stands. This follows one transaction's changes to them.
class TypePath {
 public:
  void note(const SqlEffects& request);
  // Whether it rests on parameters that have not been bound yet.
  bool lacks_values() const { return lacks_values_; }

  // Equal for two transactions only if they find the same types. Nothing if that cannot be told.
  std::optional<std::string> key(const Parameters& settings) const;

 private:
  // The value that was last spelt out, if one was, and what code may have done to it since.
  struct Choice {
    std::string value;
    std::string causes;
  };

  Choice path_;
  Choice role_;
  bool session_changed_ = false;   // in a custom setting or the role
  bool rests_on_session_ = false;  // code that chose may have read those
  bool lacks_values_ = false;
  bool is_unpredictable_ = false;
};

// Completes the Fact::Path and Fact::Role that a request's text does not spell out, by the fields
// of its Bind, or by their lack.
void complete_type_path(SqlEffects& request, std::string_view sql,
                        std::optional<std::string_view> bind, bool lacks_values);

}  // namespace cistern
