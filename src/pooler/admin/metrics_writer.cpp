#include "pooler/admin/metrics_writer.h"

#include <prometheus/text_serializer.h>

#include <limits>
#include <sstream>

#include "pooler/config/text.h"

namespace cistern {

prometheus::ClientMetric& MetricsWriter::add_sample(std::string_view name, std::string_view help,
                                                    prometheus::MetricType type,
                                                    const Labels& labels) {
  auto family = by_name_.find(name);
  if (family == by_name_.end()) {
    family = by_name_.emplace(name, families_.size()).first;
    families_.push_back({std::string(name), std::string(help), type});
  }
  prometheus::ClientMetric& sample = families_[family->second].metric.emplace_back();
  for (const auto& [label, value] : labels) {
    sample.label.push_back({std::string(label), text::as_utf8(value)});
  }
  return sample;
}

void MetricsWriter::add(std::string_view name, std::string_view help, const Labels& labels,
                        double value) {
  if (name.ends_with("_total")) {
    add_sample(name, help, prometheus::MetricType::Counter, labels).counter.value = value;
  } else {
    add_sample(name, help, prometheus::MetricType::Gauge, labels).gauge.value = value;
  }
}

void MetricsWriter::add(std::string_view name, std::string_view help, const Labels& labels,
                        const Histogram& histogram, Duration sum) {
  auto& sample = add_sample(name, help, prometheus::MetricType::Histogram, labels).histogram;
  sample.sample_sum = in_seconds(sum);
  for (std::size_t i = 0; i < histogram.buckets.size(); ++i) {
    sample.sample_count += histogram.buckets[i];
    sample.bucket.push_back({sample.sample_count, i < Histogram::kBounded
                                                      ? in_seconds(Histogram::bound(i))
                                                      : std::numeric_limits<double>::infinity()});
  }
}

std::string MetricsWriter::text() const {
  std::ostringstream out;
  prometheus::TextSerializer().Serialize(out, families_);
  return std::move(out).str();
}

}  // namespace cistern
