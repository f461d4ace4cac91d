#pragma once

#include <optional>

#include "pooler/session/session.h"
#include "pooler/wire/message.h"

namespace cistern {

// Follows a client's statements through a link, and may keep one from running. Requests are known
// by their numbers in the ReplyQueue.
class StatementObserver {
 public:
  enum class Verdict : std::uint8_t {
    Ignore,  // `after_request` need not follow
    Send,
    NeedsBytes,  // more of the message
    Block,       // for a Query or a Bind: it is to fail
  };
  // This may be asked about one message several times.
  virtual Verdict before_request(const Message& message) = 0;

  struct Sent {
    std::uint64_t first = 0;  // the requests that the message has become
    std::uint64_t end = 0;
    bool blocked = false;
  };
  virtual void after_request(const Message& message, Sent sent, Time now) = 0;

  // A CommandComplete, EmptyQueryResponse or PortalSuspended, after so many bytes of rows.
  virtual void on_result(const Message& message, std::uint64_t request, std::size_t bytes) = 0;
  // Returns the error that the client is to have instead, if any.
  virtual std::optional<Refusal> on_error(std::string_view code, std::uint64_t request) = 0;
  // The requests before this one have been answered or skipped.
  virtual void on_answered(std::uint64_t request, Time now) = 0;
  // The client is pinned for a new reason. The fingerprint is 0 if the cause is not known.
  virtual void on_pin(std::uint64_t fingerprint) = 0;

 protected:
  ~StatementObserver() = default;
};

}  // namespace cistern
