#include "pooler/admin/metrics_writer.h"

#include <fmt/core.h>
#include <prometheus/text_serializer.h>

#include <limits>
#include <sstream>

namespace cistern {
namespace {

// The length of the first character, or 0 if RFC 3629 does not allow it.
std::size_t utf8_length(std::string_view text) {
  const std::size_t length = std::countl_one(static_cast<unsigned char>(text[0]));
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = text[0] & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 3> kLeast{0x80, 0x800, 0x1'0000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast[length - 2] && code <= 0x10'ffff && !surrogate ? length : 0;
}

std::string label_value(std::string_view bytes) {
  std::string value;
  while (!bytes.empty()) {
    const std::size_t length = utf8_length(bytes);
    if (length > 0) {
      value += bytes.substr(0, length);
    } else {
      value += fmt::format("\\x{:02x}", static_cast<unsigned char>(bytes[0]));
    }
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return value;
}

}  // namespace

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
    sample.label.push_back({std::string(label), label_value(value)});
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
