#pragma once

#include "pooler/frontend/authentication.h"
#include "pooler/frontend/greeting.h"
#include "pooler/frontend/membership.h"
#include "pooler/frontend/preamble.h"

namespace cistern {

class CancelRouter;

// A client that has been let in. It has been sent AuthenticationOk, and nothing since.
struct LoggedIn {
  Membership membership;
  Welcome welcome;
  bool takes_long_key = false;
};

// Takes a new connection from its first byte to a client that may send requests: the preamble, the
// startup packet, authentication, the limits, and the server's parameters. A cancel request, which
// comes in the startup packet's place, ends here too.
class Login {
 public:
  Login(std::uint64_t id, Time connected_at, Transport& transport, Lender& lender,
        CancelRouter& cancels, bool awaits_proxy_header)
      : context_(id, connected_at, transport, lender),
        cancels_(cancels),
        preamble_(context_, awaits_proxy_header) {
    membership_.begin_login(context_.worker.directory());
  }

  using Result = std::expected<LoggedIn, Rejection>;
  // Gives the result once there is one. Do not call it after that.
  std::optional<Result> advance();

  // Whether it is waiting for something other than the client's bytes.
  bool busy() const;
  const Preamble& preamble() const { return preamble_; }
  // Since when it has waited for a server, if it does.
  std::optional<Time> waiting_since() const {
    return greeting_ ? greeting_->waiting_since() : std::nullopt;
  }
  // As far as it has got.
  const Membership& membership() const { return membership_; }
  std::string label() const { return context_.label(); }
  // What a refusal now would count as.
  LoginFailure step() const;

 private:
  enum class Stage : std::uint8_t { Preamble, Cancel, Authentication, Greeting, Console };

  void on_first_packet(std::string_view packet);
  bool may_start();
  void admit();
  void admit_to_console();
  bool join_accounts(bool exempt);

  LoginContext context_;
  CancelRouter& cancels_;
  Stage stage_ = Stage::Preamble;
  Membership membership_;
  const DatabaseConfig* database_ = nullptr;  // its entry in the configuration, which may be `*`
  Preamble preamble_;
  std::optional<Authentication> authentication_;
  std::optional<Greeting> greeting_;
};

}  // namespace cistern
