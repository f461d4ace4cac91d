#include "pooler/cluster/host_group.h"

#include <algorithm>
#include <utility>

namespace cistern {

HostGroup::HostGroup(TargetSessionAttrs target, std::vector<const HostState*> hosts)
    : target_(target),
      hosts_(std::move(hosts)),
      fitness_(hosts_.size(),
               target == TargetSessionAttrs::Any ? Fitness::Fit : Fitness::Undecided),
      lineages_(hosts_.size()) {}

bool HostGroup::wants_writer() const {
  return target_ == TargetSessionAttrs::ReadWrite || target_ == TargetSessionAttrs::Primary;
}

bool HostGroup::any_fit() const { return std::ranges::count(fitness_, Fitness::Fit) > 0; }

bool HostGroup::restore(Memory memory) {
  const std::size_t count = hosts_.size();
  if (memory.fitness.size() != count || memory.lineages.size() != count || memory.writer >= count)
    return false;
  fitness_ = std::move(memory.fitness);
  lineages_ = std::move(memory.lineages);
  writer_ = memory.writer;
  writer_timeline_ = memory.writer_timeline;
  return true;
}

bool HostGroup::update(Duration max_lag) {
  if (target_ == TargetSessionAttrs::Any) return false;
  writer_ = elect();
  std::vector<Fitness> next;
  next.reserve(hosts_.size());
  for (std::size_t i = 0; i < hosts_.size(); ++i) {
    if (wants_readers()) trace_lineage(i);
    next.push_back(wants_writer() ? writer_fitness(i) : reader_fitness(i, max_lag));
  }
  if (target_ == TargetSessionAttrs::PreferStandby && writer_ &&
      std::ranges::count(next, Fitness::Fit) == 0) {
    next[*writer_] = Fitness::Fit;
  }
  const std::uint32_t timeline =
      writer_ ? hosts_[*writer_]->report().value_or(HostReport{}).timeline : 0;
  const bool new_timeline = std::exchange(writer_timeline_, timeline) != timeline;
  return std::exchange(fitness_, next) != next || new_timeline;
}

// The writer

// A host that is down counts with its last report, so the death of a new writer does not bring the
// old one back.
std::uint32_t HostGroup::latest_timeline(std::int64_t system) const {
  std::uint32_t latest = 0;
  for (const HostState* host : hosts_) {
    const auto& report = host->report();
    if (report && report->system == system) latest = std::max(latest, host->highest_timeline());
  }
  return latest;
}

bool HostGroup::superseded(const HostState& host) const {
  const auto& its = host.report();
  return its && !its->standby && its->timeline < latest_timeline(its->system);
}

bool HostGroup::can_write(const HostState& host) const {
  const auto& report = host.report();
  return host.up() && report && !report->standby && !superseded(host) &&
         !(report->read_only && target_ == TargetSessionAttrs::ReadWrite);
}

// A primary that turns up may be an old one, so the others are heard first. A promotion needs no
// such wait, which could be for the very host whose silence caused it.
bool HostGroup::confirmed(const HostState& claimant) const {
  return claimant.seen_promoted() || std::ranges::all_of(hosts_, [&](const HostState* other) {
           if (other == &claimant) return true;
           return other->up() ? other->asked_at() >= claimant.role_since()
                              : other->status() != HostState::Status::Unknown;
         });
}

// Where timelines do not decide, the writer stays, or else the first in the list wins.
std::optional<std::size_t> HostGroup::elect() const {
  if (writer_ && can_write(*hosts_[*writer_])) return writer_;
  for (std::size_t i = 0; i < hosts_.size(); ++i) {
    if (can_write(*hosts_[i])) return confirmed(*hosts_[i]) ? std::optional(i) : std::nullopt;
  }
  return std::nullopt;
}

HostGroup::Fitness HostGroup::writer_fitness(std::size_t index) const {
  const HostState& host = *hosts_[index];
  if (writer_) return hosts_[*writer_] == &host ? Fitness::Fit : Fitness::Deposed;
  if (superseded(host)) return Fitness::Deposed;
  if (host.status() == HostState::Status::Unknown || can_write(host)) return Fitness::Undecided;
  return host.status() == HostState::Status::Lost ? Fitness::Lost : Fitness::Unfit;
}

// Readers

// Without pg_read_all_stats, or once it stops streaming, a standby shows its control file's
// timeline.
void HostGroup::trace_lineage(std::size_t index) {
  const HostState& host = *hosts_[index];
  const auto& its = host.report();
  if (!its || !its->standby || !host.up()) return;
  Lineage& lineage = lineages_[index];
  if (lineage.since != host.role_since() || its->timeline_is_live) lineage.follows = 0;
  lineage.since = host.role_since();
  lineage.follows = std::max(lineage.follows, its->timeline);
  const std::uint32_t latest = latest_timeline(its->system);
  if (its->timeline == latest) {
    lineage.diverged_from = 0;
    return;
  }
  for (const HostState* leader : hosts_) {
    const auto& theirs = leader->report();
    if (!theirs || theirs->system != its->system || theirs->timeline != latest) continue;
    if (host.has_diverged_from(*leader)) lineage.diverged_from = latest;
    if (host.is_in_step_with(*leader)) lineage.follows = latest;
  }
  if (lineage.diverged_from == latest) lineage.follows = its->timeline;
}

bool HostGroup::left_behind(std::size_t host) const {
  const auto& its = hosts_[host]->report();
  return wants_readers() && hosts_[host]->up() && its && its->standby &&
         lineages_[host].follows < latest_timeline(its->system);
}

bool HostGroup::follows_writer(std::size_t host) const {
  const auto system_of = [this](std::size_t index) {
    return hosts_[index]->report().value_or(HostReport{}).system;
  };
  return !writer_ || system_of(host) == system_of(*writer_);
}

std::optional<Duration> HostGroup::lag(std::size_t host) const {
  const auto& its = hosts_[host]->report();
  if (!its || !hosts_[host]->up()) return std::nullopt;
  const HostState* primary = nullptr;
  for (const HostState* other : hosts_) {
    const auto& theirs = other->report();
    if (!theirs || theirs->standby || theirs->system != its->system || superseded(*other)) continue;
    if (primary == nullptr || (other->up() && !primary->up())) primary = other;
  }
  return hosts_[host]->lag_behind(primary);
}

HostGroup::Fitness HostGroup::reader_fitness(std::size_t index, Duration max_lag) const {
  const HostState& host = *hosts_[index];
  const auto& report = host.report();
  if (host.status() == HostState::Status::Lost) return Fitness::Lost;
  if (superseded(host)) return Fitness::Deposed;
  if (host.status() == HostState::Status::Unknown) return Fitness::Undecided;
  if (!host.up() || !report) return Fitness::Unfit;
  if (!report->standby) {
    if (target_ == TargetSessionAttrs::PreferStandby && !writer_) return Fitness::Undecided;
    const bool fit = target_ == TargetSessionAttrs::ReadOnly && report->read_only;
    return fit ? Fitness::Fit : Fitness::Unfit;
  }
  // One that may yet follow the new writer keeps its sessions, but not one that has other rows.
  if (left_behind(index)) {
    const bool diverged = lineages_[index].diverged_from == latest_timeline(report->system);
    return diverged ? Fitness::Deposed : Fitness::Unfit;
  }
  const auto unheard = [](const HostState* other) {
    return other->status() == HostState::Status::Unknown;
  };
  if (fitness_[index] == Fitness::Undecided && std::ranges::any_of(hosts_, unheard)) {
    return Fitness::Undecided;  // one of them may be on a later timeline
  }
  // Each change costs connections, so one that hovers around the limit stays out.
  const Duration allowed = fitness_[index] == Fitness::Lagging ? max_lag / 2 : max_lag;
  const bool lagging =
      max_lag > Duration::zero() && lag(index).value_or(Duration::zero()) > allowed;
  return lagging ? Fitness::Lagging : Fitness::Fit;
}

}  // namespace cistern
