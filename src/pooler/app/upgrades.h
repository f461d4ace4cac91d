#pragma once

#include "pooler/runtime/acceptor.h"
#include "pooler/runtime/linux_environment.h"
#include "pooler/runtime/tls_relay.h"
#include "pooler/upgrade/handover.h"
#include "pooler/upgrade/takeover.h"

namespace cistern {

// This process's part in live upgrades: as the new process once, at its start, and then as the old
// one. It belongs to the control thread.
class Upgrades final : Handover::Process, Takeover::Process {
 public:
  // Both are called when the clients begin to move: to this process, or from it.
  struct Events {
    Task on_taking_over;
    Task on_handing_over;
  };
  Upgrades(const UpgradedParts& parts, LinuxEnvironment& environment, Acceptor& acceptor,
           Events events);

  // Takes over from the process at the other end of `socket`. Run the control loop until there is
  // a result; after a failure, the process can only exit.
  void take_over(Fd socket);
  const std::optional<std::expected<void, std::string>>& takeover_result() const {
    return takeover_result_;
  }

  // Waits for a successor on `socket`. Call `tick` after each pass of the control loop: it closes
  // that in a shutdown, and opens one whose name has become free.
  void listen(Fd socket);
  void tick();

  // Whether a new process serves, and whether this one has nothing left to move or to relay.
  bool handed_over() const { return handed_over_; }
  bool finished() const { return handed_over_ && !handover_ && relays_.size() == 0; }

 private:
  void watch();
  void on_successor();

  void stop_accepting(Callback<std::vector<ListeningSocket>> done) override;
  void on_committed() override;
  void on_caught_up(Duration took) override;
  bool has_predecessor() const override { return takeover_ && !takeover_->ended(); }
  void on_ended(std::expected<void, std::string> result) override;

  std::string objection() override;
  void on_committed(std::vector<ListeningSocket> sockets) override;
  void on_result(std::expected<void, std::string> result) override {
    takeover_result_ = std::move(result);
  }
  Successor* next_process() override { return handover_ ? handover_->successor() : nullptr; }

  const UpgradedParts parts_;
  KernelLoop& loop_;
  Acceptor& acceptor_;
  Events events_;
  TlsRelays relays_;
  Fd socket_;
  Time tried_at_;
  std::unique_ptr<Takeover> takeover_;
  std::optional<std::expected<void, std::string>> takeover_result_;
  std::unique_ptr<Handover> handover_;
  pid_t successor_ = 0;
  bool handed_over_ = false;
};

}  // namespace cistern
