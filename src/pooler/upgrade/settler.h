#pragma once

#include "pooler/upgrade/handover.h"
#include "pooler/upgrade/standstill.h"

namespace cistern {

// Lets the work that cannot be handed over end: logins, console commands, dials, cancels and the
// pooler's own queries. Clients are paused only for the last of it. Service resumes on destruction.
class Handover::Settler {
 public:
  // What it needs of the layers above.
  struct Host {
    std::function<void()> run_once;   // one pass of the control thread
    std::function<bool()> suspended;  // by the operator
  };

  Settler(Proxy& proxy, Host host) : proxy_(proxy), host_(std::move(host)) {}
  Settler(const Settler&) = delete;
  ~Settler();

  // Succeeds with the workers at a standstill, or says what would not end.
  Result<> settle();

  Time paused_at() const { return paused_at_; }
  // See Standstill::divert. Service never resumes.
  void divert(std::function<void(int)> task);

 private:
  // Each names something that is in the way, or gives an empty string.
  using Check = std::string (Settler::*)();
  std::string arrivals();
  std::string dials();
  std::string anything();
  std::string anything_on(Worker& worker);
  std::string anything_at_standstill();
  static std::string_view doing(Client& client);

  Result<> wait_for(Check check, Duration limit);
  Result<> try_pause(Duration limit);
  void drop_silent_logins();
  void set_accepting(bool accepting);
  void set_paused(bool paused);

  Proxy& proxy_;
  Host host_;
  std::optional<Standstill> standstill_;
  Time paused_at_;
  bool diverted_ = false;
};

}  // namespace cistern
