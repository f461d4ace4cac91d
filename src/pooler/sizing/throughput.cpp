#include "pooler/sizing/throughput.h"

#include <cmath>

namespace cistern {
namespace {

double as_real(std::uint64_t count) { return static_cast<double>(count); }

// The mean of `value` over the groups that have one, weighted by their server time.
template <typename Value>
double weighted_mean(std::span<const GroupTotals> groups, Value value) {
  double sum = 0;
  double weights = 0;
  for (const GroupTotals& group : groups) {
    const std::optional<double> its = value(group);
    if (!its) continue;
    sum += *its * group.server_time.count();
    weights += group.server_time.count();
  }
  return weights > 0 ? sum / weights : 0;
}

}  // namespace

Throughput::Throughput(std::span<const GroupReport> before, std::span<const GroupReport> after,
                       Seconds length)
    : length_(length) {
  for (std::size_t i = 0; i < after.size(); ++i) {
    const GroupTotals& end = after[i].totals;
    const bool is_same = i < before.size() && before[i].key == after[i].key &&
                         before[i].totals.server_time <= end.server_time &&
                         before[i].totals.finished <= end.finished;
    const GroupTotals start = is_same ? before[i].totals : GroupTotals{};
    groups_.push_back({end.served - start.served, end.delayed - start.delayed,
                       end.finished - start.finished, end.server_time - start.server_time});
  }
}

Throughput& Throughput::operator+=(const Throughput& other) {
  groups_.resize(std::max(groups_.size(), other.groups_.size()));
  for (std::size_t i = 0; i < other.groups_.size(); ++i) groups_[i] += other.groups_[i];
  length_ += other.length_;
  return *this;
}

std::uint64_t Throughput::finished() const {
  std::uint64_t count = 0;
  for (const GroupTotals& group : groups_) count += group.finished;
  return count;
}

double Throughput::rate() const {
  return length_ > Seconds::zero() ? as_real(finished()) / length_.count() : 0;
}

double Throughput::rate_of(std::size_t group) const {
  return group < groups_.size() ? as_real(groups_[group].finished) / length_.count() : 0;
}

double Throughput::busy() const {
  Seconds time{};
  for (const GroupTotals& group : groups_) time += group.server_time;
  return length_ > Seconds::zero() ? time / length_ : 0;
}

Seconds Throughput::hold() const {
  return Seconds(weighted_mean(groups_, [](const GroupTotals& its) {
    return its.finished > 0 ? std::optional(its.server_time.count() / as_real(its.finished))
                            : std::nullopt;
  }));
}

double Throughput::pressure() const {
  return weighted_mean(groups_, [](const GroupTotals& its) {
    return its.served > 0 ? std::optional(as_real(its.delayed) / as_real(its.served))
                          : std::nullopt;
  });
}

std::optional<double> Throughput::gain_over(const Throughput& lower) const {
  constexpr double kLeastContrast = 1.15;
  if (lower.busy() <= 0 || busy() < kLeastContrast * lower.busy()) return std::nullopt;
  Throughput both = lower;
  both += *this;
  double work = 0;
  double lower_work = 0;
  for (std::size_t i = 0; i < both.groups_.size(); ++i) {
    const GroupTotals& its = both.groups_[i];
    if (its.finished == 0) continue;
    const double worth = its.server_time.count() / as_real(its.finished);
    work += worth * rate_of(i);
    lower_work += worth * lower.rate_of(i);
  }
  if (work <= 0 || lower_work <= 0) return std::nullopt;
  return std::log(work / lower_work) / std::log(busy() / lower.busy());
}

}  // namespace cistern
