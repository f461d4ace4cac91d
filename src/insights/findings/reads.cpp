#include <fmt/core.h>

#include <algorithm>

#include "insights/findings/rules.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kFewestDiskReads = 5000;  // for the curve to mean much

void find_read_waits(const Overview& view, Findings& findings) {
  double reading = 0, in_database = view.load;
  for (const LoadRow& wait : view.top[Dimension::Wait]) {
    // PostgreSQL 18 waits for asynchronous reads under the second name.
    if (wait.name == "IO:DataFileRead" || wait.name == "IO:AioIoCompletion") reading += wait.load;
    if (wait.name == kPoolerWait) in_database -= wait.load;
  }
  if (view.total(metric::kSamples).count < kFewestSamples || reading < 0.2 ||
      reading < 0.25 * in_database) {
    return;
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
  findings.push_back(std::move(finding));
}

// As postgresql.conf spells it. The curve's sizes are whole megabytes.
std::string size_setting(std::int64_t bytes) {
  return bytes % (1 << 30) == 0 ? fmt::format("{}GB", bytes >> 30)
                                : fmt::format("{}MB", bytes >> 20);
}

void find_cache_size(const CacheFacts& cache, Findings& findings) {
  if (cache.curve.empty() || cache.disk_reads < kFewestDiskReads) return;
  const CacheSizing& enough = *std::ranges::find_if(cache.curve, [&](const CacheSizing& each) {
    return each.hit_ratio >= cache.curve.back().hit_ratio - 0.02;
  });
  // The present size may lie between two of the curve's, and gets the benefit of the doubt.
  const auto next = std::ranges::lower_bound(cache.curve, cache.size, {}, &CacheSizing::size);
  if (next == cache.curve.end()) return;
  const double present = cache.size == 0 ? 0 : next->hit_ratio;
  if (enough.hit_ratio - present < 0.1) return;

  const std::string size = size_setting(enough.size);
  Finding finding{"cache_size",
                  Severity::Notice,
                  fmt::format("A cache of {} would serve {} of the disk reads", size,
                              percent_text(enough.hit_ratio)),
                  {fmt::format("Judged on {} over {}", count_text(cache.disk_reads, "disk read"),
                               duration_text(cache.seconds * 1000))}};
  if (enough.time_saved_ms == 0) {
    finding.title += ", but save no time";
    finding.advice = "Storage has been about as fast as a local disk, so no cache is needed yet.";
    findings.push_back(std::move(finding));
    return;
  }
  if (enough.time_saved_ms) {
    finding.evidence.push_back(fmt::format("Against no cache, it would have saved {} of reading",
                                           duration_text(*enough.time_saved_ms)));
  }
  if (cache.size > 0) {
    finding.evidence.push_back(fmt::format("The present {} can serve up to {}",
                                           size_setting(cache.size), percent_text(present)));
  }
  finding.advice = fmt::format(
      "Set {}cistern_cache.size = '{}'. A larger one would gain little.",
      cache.size == 0 ? "cistern_cache.directory to a local NVMe disk, and " : "", size);
  findings.push_back(std::move(finding));
}

}  // namespace

void find_read_trouble(const Evidence& evidence, Findings& findings) {
  // The pages read are those of the whole server, so a filter's waits cannot be set against them.
  if (!evidence.view.filters.empty()) return;
  find_read_waits(evidence.view, findings);
  if (evidence.cache != nullptr) find_cache_size(*evidence.cache, findings);
}

}  // namespace cistern::insights
