#pragma once

#include "pooler/proxy/rationing.h"

namespace cistern {

// Decides when and where a pool opens a server, and what a failure means, for the supervisor.
class ServerOpener {
 public:
  ServerOpener(Proxy& proxy, TendedPools& pools, Rationing& rationing)
      : proxy_(proxy), pools_(pools), rationing_(rationing) {}

  void allow_dials(bool allowed) { dials_allowed_ = allowed; }
  // Opens a server if the pool needs one and may have one.
  void grow(TendedPool& pool);
  // The same after a permit was given up, for which other pools may have waited.
  void grow_after_others(TendedPool& pool);
  // Forgets the pool's failures.
  void start_afresh(TendedPool& pool);
  // Stops waiting for a dial to a host that is no longer fit.
  void abandon_unfit_dial(TendedPool& pool);

 private:
  std::optional<std::size_t> choose_host(TendedPool& pool);
  bool may_add_for_waiters(TendedPool& pool, Host& host, const Pool::Census& census);
  void refuse_if_unchecked(TendedPool& pool);
  void start_dial(TendedPool& pool, std::size_t host_index,
                  std::optional<ReplicationRequest> request = {});
  void finish_dial(TendedPool& pool, std::expected<OpenedServer, DialError> result);
  void on_dialed(TendedPool& pool, TendedPool::Dial dial, OpenedServer opened);
  void on_round_failed(TendedPool& pool, const DialError& error);
  bool rides_out(TendedPool& pool, const DialError& error);

  Proxy& proxy_;
  TendedPools& pools_;
  Rationing& rationing_;
  std::uint64_t last_dial_ = 0;
  bool dials_allowed_ = false;
};

inline constexpr const char* kConfigurationChanged = "database configuration changed";

}  // namespace cistern
