#pragma once

#include "pooler/backend/lender.h"
#include "pooler/base/lifetime.h"
#include "pooler/frontend/transport.h"
#include "pooler/log/log.h"
#include "pooler/wire/writer.h"

namespace cistern {

// How a login ends that does not succeed.
struct Rejection {
  std::optional<Refusal> refusal;  // for the client, if it is told anything
  std::string reason;              // for the log, if not the refusal's message
  bool is_failure = true;          // or else the client went, or only came to cancel
};

// What the stages of one login share. A stage that waits has the transport advanced when it can go
// on, and one that fails says so here.
class LoginContext {
 public:
  LoginContext(std::uint64_t its_id, Time its_start, Transport& its_transport, Lender& its_lender)
      : id(its_id),
        connected_at(its_start),
        transport(its_transport),
        lender(its_lender),
        worker(lender.worker()),
        config(worker.config()) {}

  std::string label() const {
    return client_label(id, startup.database, startup.user, transport.peer);
  }
  const Settings& settings() const { return config->settings; }

  void refuse(Refusal refusal, std::string reason = {}) {
    if (!rejection) rejection = {std::move(refusal), std::move(reason)};
  }
  void refuse(std::string message) {
    refuse(Refusal{std::string(sqlstate::kProtocolViolation), std::move(message)});
  }
  // Tells the log, but not the client, why the login fails and what would cure that.
  void explain(std::string_view cause_and_cure) const {
    if (settings().log_pooler_errors) log_info("{} cause: {}", label(), cause_and_cure);
  }
  void hang_up(std::string reason, bool is_failure = false) {
    if (!rejection) rejection = {std::nullopt, std::move(reason), is_failure};
  }

  // A callback for this worker, which runs `then` and advances the login, unless that has ended.
  template <typename Then>
  auto resume(Then then) {
    return lifetime_.guard([&woken = transport, then = std::move(then)](auto&&... result) mutable {
      then(std::forward<decltype(result)>(result)...);
      woken.advance();
    });
  }

  // Runs `work` on a helper thread, and resumes with its result. A client that hangs up leaves its
  // task behind, so the number of connections does not bound the helpers' queue: this does.
  template <typename Work, typename Then>
  void run_aside(Environment::Helper helper, Work work, Then then) {
    Environment& environment = worker.environment();
    if (environment.backlog(helper) >= login_limit(worker.settings()))
      return refuse(too_many("logins to check"));
    environment.run_aside(helper,
                          [alive = lifetime_.token(), work = std::move(work),
                           done = worker.loop().callback(resume(std::move(then)))]() mutable {
                            if (!alive.expired()) done(work());
                          });
  }

  std::weak_ptr<void> token() { return lifetime_.token(); }

  const std::uint64_t id;
  const Time connected_at;
  Transport& transport;
  Lender& lender;
  Worker& worker;
  ConfigPtr config;  // from its startup packet on, one login sees one configuration
  Startup startup;
  std::optional<Rejection> rejection;

 private:
  Lifetime lifetime_;
};

}  // namespace cistern
