#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "insights/findings/rules.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kStillFullWithin = 10;  // seconds

// The seconds of a view in which one pool was full.
class FullPool {
 public:
  FullPool(const Overview& view, const std::string& name) : view_(view), name_(name) {}

  std::string metric_name(std::string_view metric) const {
    return fmt::format("{}:{}", metric, name_);
  }
  Measure total(std::string_view metric) const { return view_.total(metric_name(metric)); }
  std::int64_t seconds() const { return total(metric::kFullPoolWaiting).count; }
  double share() const {
    return static_cast<double>(seconds()) / std::max(view_.total(metric::kPoolerSamples).sum, 1.0);
  }

  bool stands_out() const {
    if (seconds() < kFewestSamples) return false;
    for (std::size_t i = 0; i < view_.steps(); ++i) {
      const Measure waiting = stretch_until(view_, metric_name(metric::kFullPoolWaiting), i,
                                            std::max<std::int64_t>(60, 2 * view_.step));
      if (waiting.count >= 2 * kFewestSamples) return true;
    }
    return share() >= 0.05;
  }

  // Of its servers' time: as far as the database had that many blocked or long idle just then.
  double stuck_share() const {
    double stuck = 0;
    for (std::size_t i = 0; i < view_.steps(); ++i) {
      stuck += std::min(view_.at(metric::kBlocked, i).sum + view_.at(metric::kLongIdle, i).sum,
                        view_.at(metric_name(metric::kFullPoolServers), i).sum);
    }
    return stuck / std::max(total(metric::kFullPoolServers).sum, 1.0);
  }

  double pinned_share() const {
    return std::min(
        1.0, total(metric::kFullPoolPins).sum / std::max(total(metric::kFullPoolServers).sum, 1.0));
  }

  std::string commonest_pin() const {
    const auto reasons = view_.labelled(metric_name(metric::kFullPoolPinsByReason));
    const auto commonest = std::ranges::max_element(
        reasons, {}, [](const auto& entry) { return entry.second->total.sum; });
    return commonest == reasons.end() ? "unknown" : commonest->first;
  }

  // The limits that it had reached when it was last full.
  std::map<std::string, double> limits() const {
    const std::size_t last = *last_step_with(view_, metric_name(metric::kFullPoolWaiting));
    std::map<std::string, double> reached;
    for (const auto& [setting, history] : view_.labelled(metric_name(metric::kFullPoolLimit))) {
      if (history->steps[last].count > 0) reached[setting] = history->steps[last].highest;
    }
    // Format 1 did not record them.
    if (reached.empty()) reached["pool_size"] = total(metric::kFullPoolServers).highest;
    return reached;
  }

  // Those of them that can be raised. A step may hold seconds with other causes too.
  std::map<std::string, double> settings() const {
    auto reached = limits();
    std::erase_if(reached, [](const auto& limit) {
      return limit.first == metric::kNoLimit || limit.first == metric::kAutoSize ||
             limit.first.starts_with(metric::kClassPrefix);
    });
    return reached;
  }

  // The class of the clients that waited, if the pool had reached no limit of its own.
  std::optional<std::string> held_class() const {
    if (!settings().empty()) return std::nullopt;
    for (const auto& [label, value] : limits()) {
      if (label.starts_with(metric::kClassPrefix)) return label.substr(metric::kClassPrefix.size());
    }
    return std::nullopt;
  }

  // With pool_size = auto, if nothing else held it back.
  std::optional<double> chosen_size() const {
    const auto reached = limits();
    const auto chosen = reached.find(std::string(metric::kAutoSize));
    if (chosen == reached.end() || !settings().empty()) return std::nullopt;
    return chosen->second;
  }

 private:
  const Overview& view_;
  const std::string& name_;
};

void explain_auto_size(double size, Finding& finding) {
  finding.severity = Severity::Notice;
  finding.evidence.push_back(fmt::format("With pool_size = auto, it had chosen {}",
                                         count_text(std::llround(size), "server")));
  finding.advice =
      "It grows by itself while more servers do more work; SHOW POOL_SIZES says why it has this "
      "size. If clients go on waiting, start with the top SQL, or shorten the transactions.";
}

void explain_class(const std::string& name, Finding& finding) {
  finding.severity = Severity::Notice;
  finding.evidence.push_back(
      fmt::format("It was below its limits, and they were in the class {}", name));
  finding.advice =
      "If that class has max_servers, this is its effect, and a larger pool would not help. "
      "Otherwise the pooler's log says why it opened no server.";
}

// How a limit was reached, and what would raise it.
std::pair<std::string, std::string> describe_limit(const std::string& setting, double value,
                                                   double waiting) {
  const std::string servers = count_text(std::llround(value), "server");
  if (setting == metric::kAutoCeiling) {
    return {fmt::format("the {} that its host has room for", servers),
            "a higher max_connections in PostgreSQL (or max_connections_percent, if that is set)"};
  }
  if (setting == "max_connections_percent") {
    return {fmt::format("the {} that {} allows", servers, setting), "a higher " + setting};
  }
  return {fmt::format("{} = {}", setting, value),
          fmt::format("{} = {}", setting, std::ceil(value + std::min(waiting, value)))};
}

void advise_on_size(const Overview& view, const FullPool& pool, Finding& finding) {
  const auto limits = pool.settings();
  if (limits.empty()) {
    finding.advice =
        "It was below its limits, and still opened no server. The pooler's log says why; "
        "PostgreSQL may be at max_connections.";
    return;
  }
  std::vector<std::string> reached, raised;
  for (const auto& [setting, value] : limits) {
    const auto [how, cure] =
        describe_limit(setting, value, pool.total(metric::kFullPoolWaiting).mean());
    reached.push_back(how);
    raised.push_back(cure);
  }
  finding.evidence.push_back(fmt::format("It had reached {}", fmt::join(reached, " and ")));
  finding.advice = fmt::format("Try {}, or shorten the transactions.", fmt::join(raised, " and "));

  // A larger pool only moves the queue into a database that has no CPU to spare.
  const double cpus = view.total(metric::kCpus).mean();
  const auto& waits = view.top[Dimension::Wait];
  const auto cpu = std::ranges::find(waits, kCpuWait, &LoadRow::name);
  if (cpus > 0 && cpu != waits.end() && cpu->load >= cpus) {
    finding.severity = Severity::Notice;
    finding.advice =
        "The database's CPUs are busy too, so a larger pool would only move the queue. Start with "
        "the top SQL.";
  }
}

// The cause is judged on `period`, and the extent on the whole view.
Finding describe_full_pool(const Overview& view, const Overview& period, const std::string& name) {
  const FullPool whole(view, name), pool(period, name);
  const Measure waiting = pool.total(metric::kFullPoolWaiting);
  Finding finding{"pool_too_small",
                  Severity::Problem,
                  fmt::format("The pool {} is too small for its load", name),
                  {fmt::format("It had no server to spare for {}, {} of the time",
                               seconds_text(whole.seconds()), percent_text(whole.share())),
                   fmt::format("Clients waiting then: {} on average, and {} at most",
                               number_text(waiting.mean()), number_text(waiting.highest))}};
  if (pool.pinned_share() >= 0.25) {
    finding.kind = "pins";
    finding.title = fmt::format("Pins starve the pool {}", name);
    finding.evidence.push_back(
        fmt::format("Pins held {} of its servers", percent_text(pool.pinned_share())));
    finding.evidence.push_back("The commonest reason: " + pool.commonest_pin());
    finding.advice =
        "A pinned client keeps its server even when idle. Have those clients release what pins "
        "them, or give them a pool of their own.";
  } else if (pool.stuck_share() >= 0.5) {
    finding.kind = "pool_blocked";
    finding.title = fmt::format("The pool {} is full while sessions are blocked or idle", name);
    finding.advice =
        "More servers would only wait as well. Deal with the session that blocks the others, or "
        "that sits idle in its transaction.";
  } else if (const auto held = pool.held_class()) {
    finding.title = fmt::format("Clients queue for the pool {}", name);
    explain_class(*held, finding);
  } else if (const auto size = pool.chosen_size()) {
    finding.title = fmt::format("Clients queue for the pool {}", name);
    explain_auto_size(*size, finding);
  } else {
    advise_on_size(period, pool, finding);
  }
  return finding;
}

// Of several poolers, one may be down while the others are sampled. Its pools bear its name.
bool lost_sight_of(const Overview& recent, const std::string& pool) {
  return std::ranges::any_of(recent.labelled(metric::kPoolerOutage), [&](const auto& outage) {
    const std::string name = fmt::format("{}:{}", metric::kPoolerOutage, outage.first);
    return pool.ends_with(" on " + outage.first) &&
           stretch_until(recent, name, recent.steps() - 1, kStillFullWithin).count > 0;
  });
}

}  // namespace

void find_full_pools(const Evidence& evidence, Findings& findings) {
  const Overview& recent = evidence.recent;
  const auto last = last_step_with(recent, metric::kPoolerSamples);
  for (const auto& [name, history] : evidence.view.labelled(metric::kFullPoolWaiting)) {
    const FullPool lately(recent, name);
    if (!FullPool(evidence.view, name).stands_out() && !lately.stands_out()) continue;
    const std::string waiting = lately.metric_name(metric::kFullPoolWaiting);
    const bool ongoing = last && stretch_until(recent, waiting, *last, kStillFullWithin).count > 0;
    Finding& finding = findings.emplace_back(
        describe_full_pool(evidence.view, ongoing ? recent : evidence.view, name));
    if (ongoing) continue;
    const bool seen = last && !lost_sight_of(recent, name);
    finding.severity = seen ? Severity::Resolved : Severity::Notice;
    finding.title = fmt::format("The pool {} {}", name, seen ? "is no longer full" : "was full");
    finding.advice =
        seen ? ""
             : "The pooler was not sampled at the end of this period, so this may still go on.";
  }
}

}  // namespace cistern::insights
