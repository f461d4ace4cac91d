#pragma once

#include "pooler/control/opener.h"
#include "pooler/sizing/search.h"

namespace cistern {

// What SHOW POOL_SIZES says of a pool with pool_size = auto.
struct SizeReport {
  int size = 0;
  int limit = 0;  // the servers that it may lend just now
  int ceiling = 0;
  std::string reason;
  double rate = 0;
  Seconds hold{};
  std::optional<double> gain;
};

// Gives each pool with pool_size = auto the size that sizing/ finds for it. For the control thread.
class Sizer final : Alarm {
 public:
  Sizer(Environment& environment, ManagedPools& pools, SharedLimits& limits, Opener& opener)
      : environment_(environment),
        loop_(environment.control_loop()),
        pools_(pools),
        limits_(limits),
        opener_(opener) {}

  // Call several times a second. It keeps its own time for as long as any such pool has a server.
  void wake();
  void stop() { clear_alarm(); }
  // Nothing for a pool of a fixed size, or that has had no server.
  std::optional<SizeReport> report(const Route& route) const;

 private:
  struct Sized {
    explicit Sized(int first_size) : search(first_size), logged_size(first_size) {}

    SizeSearch search;
    Stall stall;
    SizeReport report;
    int peak_limit = 0;  // lately: so many servers stay open
    Time peak_at;
    int logged_size;
    Time logged_at;
  };

  void on_alarm() override;
  void resize(ManagedPool& pool, Sized& sized, const SearchFacts& facts);
  int ceiling_of(const ManagedPool& pool) const;
  void log_change(const Route& route, Sized& sized) const;

  Environment& environment_;
  Loop& loop_;
  ManagedPools& pools_;
  SharedLimits& limits_;
  Opener& opener_;
  std::map<std::uint64_t, Sized> sized_;  // by their routes' ids
};

}  // namespace cistern
