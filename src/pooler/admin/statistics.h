#pragma once

#include <map>

#include "pooler/admin/table.h"
#include "pooler/engine/survey.h"

namespace cistern {

// Sums the pools' counters by database, keeps their averages over stats_period, and shows both.
class Statistics {
 public:
  Statistics(Loop& loop, const ConfigPtr& config, Surveyor& surveyor)
      : loop_(loop), config_(config), surveyor_(surveyor), period_start_(loop.now()) {}

  // After a live upgrade the totals do not start at zero.
  void begin_period();
  // Ends the period, and logs it, when its time has come.
  void tick();

  void show_stats(const Survey& survey, Buffer& out);
  void show_stats_totals(const Survey& survey, Buffer& out);
  void show_stats_averages(const Survey& survey, Buffer& out);
  void show_totals(const Survey& survey, Buffer& out);
  void show_pin_counts(const Survey& survey, Buffer& out);

 private:
  using ByDatabase = std::map<std::string, Stats>;

  static ByDatabase totals(const Survey& survey);
  void end_period(const Survey& survey);
  Stats averages(const Stats& in_period) const;

  Loop& loop_;
  const ConfigPtr& config_;
  Surveyor& surveyor_;
  Time period_start_;
  Duration period_length_{};
  ByDatabase at_period_start_;
  ByDatabase in_last_period_;
};

}  // namespace cistern
