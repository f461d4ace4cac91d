#pragma once

#include <optional>

#include "pooler/session/session.h"

namespace cistern {

// The longest that the names at the start of a message may be.
constexpr std::size_t kMaxNames = 64 << 10;

// PostgreSQL hangs up on a longer Describe, Close or Execute. Its limit leaves out the type byte.
constexpr std::size_t kMaxSmallMessage = 10000 + 1;

// Why a client may not send this message, judged by its first bytes.
std::optional<Refusal> check_request(const Message& message, const SessionRules& rules);

// Whether a Parse, from its SQL on, gives a parameter a user's type. If that is a domain, a Bind
// runs its check.
bool declares_users_type(std::string_view fields);

// The fields after the names, if `bytes` begin with a whole Bind of this statement, or with a
// Describe and then that.
std::optional<std::string_view> next_bind_of(std::string_view statement, std::string_view bytes);

// Calls `visit(number, value)` for each parameter of a Bind that is text, from 1.
template <typename Visit>
void for_each_text_parameter(std::string_view fields, Visit visit) {
  Reader reader(fields);
  reader.bytes(2 * std::size_t{reader.u16()});
  const int count = reader.u16();
  for (int number = 1; number <= count && reader.ok(); ++number) {
    const auto value = reader.value();
    if (value && reader.ok() && !value->contains('\0')) visit(number, *value);
  }
}

}  // namespace cistern
