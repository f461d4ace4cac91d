#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "pooler/cluster/host_group.h"
#include "pooler/config/config.h"
#include "pooler/pool/quota.h"
#include "pooler/sizing/safeguards.h"
#include "pooler/wire/address.h"

// The PostgreSQL servers that the configuration names. All of this is the control thread's.

namespace cistern {

// One host and port as configured, shared by every database that lists it.
struct Host {
  std::string text() const;
  std::uint32_t timeline() const { return state.report() ? state.report()->timeline : 0; }
  // Whether it is known to be on another timeline now, as when its name has moved to a new writer.
  bool has_left(std::uint32_t old) const {
    return old != 0 && timeline() != 0 && old != timeline();
  }
  // That share of max_connections.
  int percent(int share) const {
    return static_cast<int>(std::int64_t{max_connections} * share / 100);
  }

  std::string name;
  std::uint16_t port = 0;

  HostState state;          // unknown unless a database with target_session_attrs lists it
  Address checked_address;  // the one of its name's addresses that `state` is about
  bool has_worked = false;  // for some pool

  int max_connections = 0;  // 0 until it has been asked
  Quota budget;
  // A pool with pool_size = auto may use it, and so it is to have connections to spare.
  bool has_sized_pool = false;
  std::optional<ConnectionRoom> room;  // until it has been asked, nothing
  Time room_asked_at;
  int dials = 0;             // under way
  std::atomic<int> busy{0};  // for workers too: see PooledServer::host_load
};

// The hosts of one [databases] entry, in its order.
struct HostList {
  HostList(std::string entry_name, TargetSessionAttrs target,
           std::vector<std::shared_ptr<Host>> its_hosts);

  bool watched() const { return group.target() != TargetSessionAttrs::Any; }
  std::optional<std::size_t> index_of(const Host& host) const;

  const std::string entry;
  const std::vector<std::shared_ptr<Host>> hosts;
  HostGroup group;
  Duration max_lag{};
  // With read_from=standbys: the same hosts, as readers.
  std::shared_ptr<HostList> standbys;
  bool is_for_reads = false;  // it is such a list
};

class Hosts {
 public:
  using Lists = std::map<std::string, std::shared_ptr<HostList>, std::less<>>;

  // What is known of a host, and a list that has not changed, outlast a reload.
  void configure(const Config& config);

  const Lists& lists() const { return lists_; }
  // Null for a database that has no entry, not even `*`.
  std::shared_ptr<HostList> list_for(std::string_view database) const;
  std::shared_ptr<Host> host(const std::string& name, std::uint16_t port);
  // With those that are no longer listed, but still have servers.
  std::vector<std::shared_ptr<Host>> all() const;

 private:
  std::shared_ptr<HostList> list_of(const DatabaseConfig& database, const Config& config);

  Lists lists_;
  std::map<std::pair<std::string, std::uint16_t>, std::weak_ptr<Host>> hosts_;
};

}  // namespace cistern
