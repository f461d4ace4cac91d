#include "insights/web/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "insights/churn/advice.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

// No finding rests on fewer samples than this.
constexpr std::int64_t kFewestSamples = 5;

// A metric's mean over stretches of a minute, or of a quarter of the samples if that is shorter.
struct Stretches {
  Measure busiest;
  Measure latest;
};

Stretches stretches_of(const Overview& view, std::string_view metric) {
  const std::int64_t length =
      std::clamp<std::int64_t>(view.total(metric).count / 4, kFewestSamples, 60);
  Stretches result;
  for (std::size_t end = 1; end <= view.steps(); ++end) {
    Measure stretch;
    for (std::size_t i = end; i > 0 && stretch.count < length; --i) {
      stretch.add(view.at(metric, i - 1));
    }
    if (stretch.count < length) continue;
    if (stretch.mean() >= result.busiest.mean()) result.busiest = stretch;
    result.latest = stretch;
  }
  return result;
}

std::string seconds_text(std::int64_t seconds) {
  return duration_text(static_cast<double>(seconds) * 1000);
}

std::optional<Finding> find_churn(const Overview& view) {
  const auto [busiest, latest] = stretches_of(view, metric::kSessions);
  if (busiest.mean() < kHeavyChurn) return std::nullopt;
  const std::string peak = fmt::format("{} new sessions a second in the busiest {}",
                                       number_text(busiest.mean()), seconds_text(busiest.count));
  if (latest.mean() < kNoticeableChurn) {
    const bool pooled = stretches_of(view, metric::kPoolerTransactions).latest.mean() > 0;
    return Finding{"churn",
                   Severity::Resolved,
                   "Connection churn has stopped",
                   {peak, fmt::format("{} a second in the last {}", number_text(latest.mean()),
                                      seconds_text(latest.count))},
                   pooled
                       ? "Clients now go through the pooler, which reuses its server connections."
                       : "If it comes back, a pooler would remove it."};
  }
  const double sessions = std::max(view.total(metric::kSessions).sum, 1.0);
  const double commits = view.total(metric::kCommits).sum;
  return Finding{
      "churn",
      Severity::Problem,
      "Connection churn that a pooler would remove",
      {peak,
       fmt::format("{} commits for each session, the login's own included",
                   number_text(commits / sessions)),
       fmt::format("{} connections open on average",
                   number_text(view.total(metric::kBackends).mean()))},
      view.total(metric::kPoolerSamples).count > 0
          ? "Each session costs a process and a login. Find the clients that go around the "
            "pooler: cistern-insights churn names them from the log."
          : "Each session costs a process and a login. Put Cistern or PgBouncer in front; "
            "cistern-insights churn sizes the pool from the log."};
}

Finding describe_pins(const Overview& view, const std::string& pool,
                      std::vector<std::string> evidence) {
  const auto reasons = view.labelled(fmt::format("{}:{}", metric::kFullPoolPinsByReason, pool));
  if (!reasons.empty()) {
    const auto commonest =
        std::ranges::max_element(reasons, {}, [](const auto& entry) { return entry.second.sum; });
    evidence.push_back("The commonest reason: " + commonest->first);
  }
  return {"pins", Severity::Problem, fmt::format("Pins starve the pool {}", pool),
          std::move(evidence),
          "A pinned client keeps its server even when idle. Have those clients release what pins "
          "them, or give them a pool of their own."};
}

void find_full_pools(const Overview& view, std::vector<Finding>& findings) {
  const double samples = view.total(metric::kPoolerSamples).sum;
  auto servers = view.labelled(metric::kFullPoolServers),
       pins = view.labelled(metric::kFullPoolPins);
  for (const auto& [pool, waiting] : view.labelled(metric::kFullPoolWaiting)) {
    const double share = static_cast<double>(waiting.count) / std::max(samples, 1.0);
    if (waiting.count < kFewestSamples || (share < 0.05 && waiting.count < 300)) continue;
    std::vector<std::string> evidence = {
        fmt::format("All {} were taken {} of the time ({})",
                    count_text(std::llround(servers[pool].highest), "server"), percent_text(share),
                    seconds_text(waiting.count)),
        fmt::format("{} clients waited then on average, and {} at most",
                    number_text(waiting.mean()), number_text(waiting.highest))};
    if (pins[pool].sum >= 0.25 * servers[pool].sum) {
      evidence.push_back(
          fmt::format("Pins held {} of those servers",
                      percent_text(std::min(1.0, pins[pool].sum / servers[pool].sum))));
      findings.push_back(describe_pins(view, pool, std::move(evidence)));
      continue;
    }
    // A larger pool only moves the queue into a database that has no CPU to spare.
    const double cpus = view.total(metric::kCpus).mean();
    const auto& waits = view.top[static_cast<std::size_t>(Dimension::Wait)];
    const auto cpu = std::ranges::find(waits, kCpuWait, &LoadRow::name);
    const bool saturated = cpus > 0 && cpu != waits.end() && cpu->load >= cpus;
    findings.push_back(
        {"pool_too_small", saturated ? Severity::Notice : Severity::Problem,
         fmt::format("The pool {} is too small for its load", pool), std::move(evidence),
         saturated ? "The database's CPUs are busy too, so a larger pool would only move the "
                     "queue. Start with the top SQL."
                   : fmt::format("Try pool_size = {}, or shorten the transactions.",
                                 std::ceil(servers[pool].highest +
                                           std::min(waiting.mean(), servers[pool].highest)))});
  }
}

std::optional<Finding> find_read_waits(const Overview& view) {
  double reading = 0, in_database = view.load;
  for (const LoadRow& wait : view.top[static_cast<std::size_t>(Dimension::Wait)]) {
    // PostgreSQL 18 waits for asynchronous reads under the second name.
    if (wait.name == "IO:DataFileRead" || wait.name == "IO:AioIoCompletion") reading += wait.load;
    if (wait.name == kPoolerWait) in_database -= wait.load;
  }
  if (view.total(metric::kSamples).count < kFewestSamples || reading < 0.2 ||
      reading < 0.25 * in_database) {
    return std::nullopt;
  }
  const double blocks = view.total(metric::kBlocksRead).mean();
  const double ms_per_block = blocks > 0 ? reading * 1000 / blocks : 0;
  Finding finding{"read_waits",
                  Severity::Problem,
                  "Read waits that the tiered cache would cut",
                  {fmt::format("{} of the load waits to read data files ({} sessions on average)",
                               percent_text(reading / in_database), number_text(reading))},
                  "cistern_cache serves pages that miss memory from a local NVMe disk."};
  if (blocks > 0) {
    finding.evidence.push_back(fmt::format("{} pages read a second, at about {} each",
                                           number_text(blocks), duration_text(ms_per_block)));
  }
  const double hits = view.total(metric::kCacheHits).sum,
               misses = view.total(metric::kCacheMisses).sum;
  if (blocks > 0 && ms_per_block < 0.15) {
    finding.severity = Severity::Notice;
    finding.title = "Much of the load is reading, though reads are fast";
    finding.advice = "A disk cache would not beat this. Read fewer pages, or raise shared_buffers.";
  } else if (hits + misses > 0) {
    finding.title = "Reads still go past the tiered cache to storage";
    finding.evidence.push_back(
        fmt::format("The cache's hit ratio is {}", percent_text(hits / (hits + misses))));
    finding.advice = "Give the cache time to fill, or more room with cistern_cache.size.";
  }
  return finding;
}

std::optional<Finding> find_failed_logins(const Overview& view) {
  const Measure busiest = stretches_of(view, metric::kFailedLogins).busiest;
  if (busiest.mean() < kNoticeableChurn) return std::nullopt;
  return Finding{
      "failed_logins",
      Severity::Notice,
      "Logins fail repeatedly",
      {fmt::format("{} a second in the worst {}", number_text(busiest.mean()),
                   seconds_text(busiest.count))},
      "Each failure costs the server a process. cistern-insights churn shows who and why."};
}

}  // namespace

std::vector<Finding> find_findings(const Overview& view) {
  std::vector<Finding> findings;
  for (const auto find : {find_churn, find_read_waits, find_failed_logins}) {
    if (auto finding = find(view)) findings.push_back(std::move(*finding));
  }
  find_full_pools(view, findings);
  std::ranges::sort(findings, {},
                    [](const Finding& each) { return std::tie(each.severity, each.title); });
  return findings;
}

}  // namespace cistern::insights
