#pragma once

#include <map>

#include "pooler/admin/table.h"
#include "pooler/proxy/proxy.h"

namespace cistern {

// Sums the pools' counters by database, keeps their averages over stats_period, and shows both.
class Statistics {
 public:
  // After a live upgrade the totals do not start at zero.
  explicit Statistics(Proxy& proxy)
      : proxy_(proxy), period_start_(proxy.now()), at_period_start_(totals()) {}

  // Ends the period, and logs it, when its time has come.
  void tick();

  void show_stats(Buffer& out);
  void show_stats_totals(Buffer& out);
  void show_stats_averages(Buffer& out);
  void show_totals(Buffer& out);
  void show_pin_counts(Buffer& out);

 private:
  using ByDatabase = std::map<std::string, Stats>;

  ByDatabase totals();
  Stats averages(const Stats& in_period) const;

  Proxy& proxy_;
  Time period_start_;
  Duration period_length_{};
  ByDatabase at_period_start_;
  ByDatabase in_last_period_;
};

}  // namespace cistern
