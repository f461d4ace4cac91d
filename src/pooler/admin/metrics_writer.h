#pragma once

#include <prometheus/metric_family.h>

#include <map>
#include <string_view>

#include "pooler/session/histogram.h"

namespace cistern {

// Gathers samples in any order, and writes them in Prometheus's text format.
class MetricsWriter {
 public:
  // A value may be any bytes. Those that are not UTF-8, which would fail the whole scrape, are
  // written as \xNN.
  using Labels = std::vector<std::pair<std::string_view, std::string_view>>;

  // A name that ends in _total is a counter's, and any other a gauge's.
  void add(std::string_view name, std::string_view help, const Labels& labels, double value);
  void add(std::string_view name, std::string_view help, const Labels& labels,
           const Histogram& histogram, Duration sum);

  std::string text() const;

 private:
  prometheus::ClientMetric& add_sample(std::string_view name, std::string_view help,
                                       prometheus::MetricType type, const Labels& labels);

  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string, std::size_t, std::less<>> by_name_;
};

inline double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace cistern
