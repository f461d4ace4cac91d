#pragma once

#include "pooler/proxy/host_checker.h"
#include "pooler/proxy/hosts.h"

namespace cistern {

class Proxy;

// Has the hosts of every database with target_session_attrs checked, each on its own so that a
// silent one delays no other, and keeps their lists' standings current. For the control thread.
class HostWatch {
 public:
  // `on_change` is called when a list's standings have changed, or a host has rejected a check.
  HostWatch(Proxy& proxy, Hosts& hosts, std::function<void(const HostList&)> on_change)
      : proxy_(proxy), hosts_(hosts), on_change_(std::move(on_change)) {}

  // Follows Hosts::configure.
  void configure();
  // Logs what the checks lack to log in by themselves.
  void advise() const;
  // Starts the checks that are due.
  void tick();
  // There are new credentials for these hosts.
  void retry_logins(const HostList& list);

 private:
  friend struct Handover;

  struct Watched {
    Watched(std::shared_ptr<Host> its_host, const DialTools& tools)
        : host(std::move(its_host)), checker(tools) {}

    std::shared_ptr<Host> host;
    HostChecker checker;  // a helper thread's while `checking`
    std::vector<std::shared_ptr<HostList>> lists;
    Time checked_at;
    bool checking = false;
    bool news = false;  // of credentials, since the last check began
  };

  bool is_due(const Watched& watched) const;
  void start_check(const std::shared_ptr<Watched>& watched);
  void on_checked(Watched& watched, Time asked, const std::expected<HostAnswer, DialError>& answer);
  void update(HostList& list);
  std::vector<DialPlan> logins_for(const Watched& watched) const;

  Proxy& proxy_;
  Hosts& hosts_;
  std::function<void(const HostList&)> on_change_;
  std::map<const Host*, std::shared_ptr<Watched>> watched_;
};

}  // namespace cistern
