#pragma once

#include "pooler/control/hosts.h"
#include "pooler/environment/environment.h"
#include "pooler/routing/directory.h"

namespace cistern {

// Has the hosts of every database with target_session_attrs checked, each on its own so that a
// silent one delays no other, and keeps their lists' verdicts current. For the control thread.
class HostMonitor {
 public:
  // `on_change` is called when a list's fitness has changed, or a host has rejected a check.
  // `on_reload` is called when a host of a database with read_from=standbys may have new defaults.
  HostMonitor(Environment& environment, const ConfigPtr& config, Directory& directory, Hosts& hosts,
              std::function<void(const HostList&)> on_change,
              std::function<void(const Host&)> on_reload)
      : environment_(environment),
        config_(config),
        directory_(directory),
        hosts_(hosts),
        on_change_(std::move(on_change)),
        on_reload_(std::move(on_reload)) {}

  // Follows Hosts::configure.
  void configure();
  // Logs what the checks lack to log in by themselves.
  void advise() const;
  // Starts the checks that are due.
  void tick();
  // Ends the checks, and their connections.
  void stop() { watched_.clear(); }
  // There are new credentials for these hosts.
  void retry_logins(const HostList& list);

 private:
  struct Watched {
    std::shared_ptr<Host> host;
    std::shared_ptr<HostProbe> probe;
    std::vector<std::shared_ptr<HostList>> lists;
    Time checked_at;
    bool checking = false;
    bool news = false;           // of credentials, since the last check began
    bool strands_reads = false;  // as its routes have been told
  };

  bool is_due(const Watched& watched) const;
  void start_check(const std::shared_ptr<Watched>& watched);
  void on_checked(Watched& watched, Time asked, const std::expected<HostAnswer, DialError>& answer);
  Time now() const { return environment_.control_loop().now(); }
  void update(HostList& list);
  void set_strands_reads(Watched& watched, bool strands);
  std::vector<DialPlan> logins_for(const Watched& watched) const;

  Environment& environment_;
  const ConfigPtr& config_;
  Directory& directory_;
  Hosts& hosts_;
  std::function<void(const HostList&)> on_change_;
  std::function<void(const Host&)> on_reload_;
  std::map<std::string, std::shared_ptr<Watched>> watched_;  // by Host::text
};

}  // namespace cistern
