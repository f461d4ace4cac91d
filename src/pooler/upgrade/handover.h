#pragma once

#include "pooler/base/lifetime.h"
#include "pooler/engine/views.h"
#include "pooler/upgrade/link.h"
#include "pooler/upgrade/totals.h"

namespace cistern {

// The old process's side of one live upgrade, on its control thread.
//
// It lets logins, console commands and dials end, after which its connections can only become
// fewer, and sends an outline of them. Up to here clients are served as ever, and either side can
// give up. Once the new process is ready and the listeners are at rest, it commits: each connection
// moves at its next point of rest.
class Handover final : HandoverLink::Receiver, Successor, Alarm {
 public:
  // What it needs of the process around it.
  class Process {
   public:
    // New clients wait in the kernel's backlog. `done` gets a copy of each listening socket.
    virtual void stop_accepting(Callback<std::vector<ListeningSocket>> done) = 0;
    // The new process serves from now on.
    virtual void on_committed() = 0;
    // All that was at rest has moved, `took` after that.
    virtual void on_caught_up(Duration took) = 0;
    // Whether a process before this one may still have something to pass on.
    virtual bool has_predecessor() const = 0;
    // Nothing is left to move; or else everything is as before, but for accepting. It may destroy
    // the Handover.
    virtual void on_ended(std::expected<void, std::string> result) = 0;

   protected:
    ~Process() = default;
  };

  Handover(const UpgradedParts& parts, std::unique_ptr<HandoverLink> link, Process& process);
  // Tells the other side why. Not after the commit.
  void give_up(std::string reason);
  // Null until the commit.
  Successor* successor() { return stage_ == Stage::Moving ? this : nullptr; }

 private:
  enum class Stage : std::uint8_t {
    AwaitsHello,
    AwaitsLogins,
    AwaitsDials,
    AwaitsReady,
    AwaitsListeners,
    Moving,
    Ended,
  };

  void on_frame(std::string_view bytes, std::vector<Fd> sockets) override;
  void on_link_ended(std::string_view reason) override;
  void take(SavedClient client) override;
  void take(Newcomer newcomer) override;
  void on_closed(std::uint64_t client) override;
  void forward(Event event, RoutePtr route) override;
  void on_alarm() override;

  void begin(unsigned version);
  void enter(Stage stage, Duration patience);
  std::string obstacle() const;
  void look_at_logins();
  void look_at_dials();
  void gather_outline();
  void send_outline(const std::vector<ClientIdentity>& clients, const Survey& survey);
  void look_at_listeners();

  void commit();
  void send_listeners(const std::vector<SavedListener>& listeners);
  void report_when_caught_up();
  void report_closed(std::uint64_t id, bool is_server);
  void cancel(std::uint64_t client);
  void look_at_progress();
  void end(std::expected<void, std::string> result);

  const UpgradedParts parts_;
  Loop& loop_;
  Process& process_;
  Stage stage_ = Stage::AwaitsHello;
  Time stage_began_at_;
  Time deadline_ = kNever;
  bool dropped_logins_ = false;
  bool link_ended_ = false;
  bool sent_all_ = false;
  std::vector<ListeningSocket> listening_;
  std::vector<std::pair<std::uint64_t, bool>> closed_early_;  // before the commit
  TotalsWriter totals_;
  Time totals_due_;
  Lifetime lifetime_;
  std::unique_ptr<HandoverLink> link_;
};

}  // namespace cistern
