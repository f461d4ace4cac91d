#pragma once

#include "pooler/session/short_read.h"

namespace cistern {

// What is known of a client's next request before it has a server. Its SQL is scanned once: the
// router decides from the result, and the link that gets the request takes it over.
class RequestFacts {
 public:
  // `bytes` starts with the request. Only with `finds_short_read` is `short_read` looked for.
  void analyse(const ClientSession& client, const SessionRules& rules, std::string_view bytes,
               bool finds_short_read);

  // Of the first message's SQL, or of the statement that a short read binds.
  const SqlEffects& effects() const {
    return short_read && short_read->statement ? (*short_read->statement)->effects : effects_;
  }
  // For Link::from_client. Null if the first message has no SQL that was scanned.
  SqlEffects* scan() { return scanned_ ? &effects_ : nullptr; }

  std::optional<ShortRead> short_read;  // it lasts only as long as `bytes`

 private:
  SqlEffects effects_;
  bool scanned_ = false;
};

}  // namespace cistern
