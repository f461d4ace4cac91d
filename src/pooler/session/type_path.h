#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pooler/session/parameters.h"
#include "pooler/sql/effects.h"

namespace cistern {

// By which search_path and role functions find their variables' types. Empty stands for any.
struct TypeKeys {
  std::string path;
  std::string role;  // for which "$user" stands

  // Whether a server whose functions have found theirs by `held` would do.
  bool match(const TypeKeys& held) const;
  // Notes that a request with effect::kBindsTypes has run on this server.
  void bind(const TypeKeys& used, const SqlEffects& request);
};

// Follows what one transaction does to its search_path and role.
class TypePath {
 public:
  void note(const SqlEffects& request);
  // Whether it rests on parameters that have not been bound yet.
  bool lacks_values() const { return lacks_values_; }
  // What cannot be foreseen gets a key that matches only a server with no types yet.
  TypeKeys keys(const Parameters& settings) const;

 private:
  struct Choice {
    std::string value;              // that was last spelt out, if one was
    std::string causes;             // what else may have changed it since
    bool rests_on_session = false;  // those may have read the session's settings
    bool is_unforeseen = false;

    std::string key(std::string_view of_session, const Parameters& settings) const;
  };

  Choice path_;
  Choice role_;
  bool session_changed_ = false;  // in a custom setting or the role
  bool lacks_values_ = false;
};

// Completes each Fact::Path and Fact::Role whose value a request's text does not spell out. `bind`
// has the fields of its Bind, unless it has none, or `lacks_values` so far.
void complete_type_path(SqlEffects& request, std::string_view sql,
                        std::optional<std::string_view> bind, bool lacks_values);

}  // namespace cistern
