#include "insights/web/prometheus.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <map>

#include "insights/web/figures.h"
#include "insights/web/read_shares.h"

namespace cistern::insights {
namespace {

std::string prometheus_label(std::string_view name, const std::string& value) {
  return fmt::format(R"({}="{}")", name,
                     absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}));
}

// Gathers the samples of each gauge, which the format wants together.
class Gauges {
 public:
  void start_server(const std::string& label) { server_ = prometheus_label("server", label); }

  void add(std::string_view name, std::string_view help, std::optional<double> value,
           const std::string& labels = "") {
    if (!value) return;
    std::string& text = families_[name];
    if (text.empty()) {
      text = fmt::format("# HELP cistern_insights_{0} {1}\n# TYPE cistern_insights_{0} gauge\n",
                         name, help);
    }
    text += fmt::format("cistern_insights_{}{{{}{}{}}} {}\n", name, server_,
                        labels.empty() ? "" : ",", labels, *value);
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, family] : families_) all += family;
    return all;
  }

 private:
  std::string server_;
  std::map<std::string_view, std::string> families_;
};

void add_load_gauges(const Overview& minute, Gauges& gauges) {
  const auto mean = [&](std::string_view metric) { return mean_of(minute.total(metric)); };
  if (!mean(metric::kSamples)) return;
  gauges.add("load", "Average active sessions.", minute.load);
  std::map<std::string, double> classes;
  for (const LoadRow& wait : minute.top[Dimension::Wait]) {
    classes[wait.name.substr(0, wait.name.find(':'))] += wait.load;
  }
  for (const auto& [name, load] : classes) {
    gauges.add("wait_load", "Average active sessions, by class of wait.", load,
               prometheus_label("wait_class", name));
  }
  gauges.add("cpus", "The server's CPUs.", mean(metric::kCpus));
  gauges.add("blocked_sessions", "Sessions that wait for a lock.", mean(metric::kBlocked));
  gauges.add("connections", "Open connections.", mean(metric::kBackends));
  gauges.add("max_connections", "The server's limit.", mean(metric::kMaxConnections));
  gauges.add("session_rate", "New sessions a second.", mean(metric::kSessions));
  gauges.add("failed_login_rate", "Failed logins a second.", mean(metric::kFailedLogins));
}

void add_finding_gauges(const std::vector<Finding>& findings, Gauges& gauges) {
  std::map<std::pair<std::string_view, Severity>, double> counts;
  for (const Finding& finding : findings) {
    if (finding.severity != Severity::Resolved) ++counts[{finding.kind, finding.severity}];
  }
  for (const auto& [key, count] : counts) {
    gauges.add("findings", "Findings that still hold.", count,
               fmt::format(R"(kind="{}",severity="{}")", key.first,
                           kSeverityNames[static_cast<std::size_t>(key.second)]));
  }
}

void add_cache_gauges(const CacheFacts& cache, const Overview& minute, Gauges& gauges) {
  if (!cache.installed) return;
  const Lookup of = [&](std::string_view metric) { return minute.total(metric); };
  const auto seconds = [](std::optional<double> ms) { return ms ? ratio(*ms, 1000) : ms; };
  gauges.add("cache_up", "Whether the tiered cache is at work.", cache.problem.empty() ? 1 : 0);
  gauges.add("cache_size_bytes", "Its size.", static_cast<double>(cache.size));
  gauges.add("cache_hit_ratio", "Its share of the reads that needed a disk.", cache_hit_ratio(of));
  gauges.add("cache_hit_rate", "Pages that it serves a second.", mean_of(of(metric::kCacheHits)));
  gauges.add("cache_miss_rate", "Pages a second from storage.", mean_of(of(metric::kCacheMisses)));
  gauges.add("cache_read_seconds", "The mean time of a hit.",
             seconds(ratio(of(metric::kCacheHitTime).sum, of(metric::kCacheHits).sum)));
  gauges.add("storage_read_seconds", "The mean time of any other read.",
             seconds(ratio(of(metric::kStorageReadTime).sum, of(metric::kStorageReads).sum)));
  gauges.add("cache_saved_seconds", "The read time that it has saved so far.",
             seconds(cache.time_saved_ms));
}

}  // namespace

std::string prometheus_text(const std::vector<ServerReport>& reports) {
  Gauges gauges;
  const auto shares = read_shares(reports);
  for (std::size_t i = 0; i < reports.size(); ++i) {
    const Status& status = reports[i].status;
    gauges.start_server(status.database.label);
    gauges.add("up", "Whether the server can be sampled.", status.database.up ? 1 : 0);
    gauges.add("history_up", "Whether samples can be saved.", status.history_error.empty() ? 1 : 0);
    for (const PoolerStatus& pooler : status.poolers) {
      gauges.add("pooler_up", "Whether the pooler can be sampled.", pooler.source.up ? 1 : 0,
                 prometheus_label("pooler", pooler.source.label));
    }
    add_load_gauges(reports[i].recent, gauges);
    add_finding_gauges(reports[i].findings, gauges);
    if (!status.database.up) continue;
    gauges.add("replication_lag_seconds", "How far a standby is behind.",
               status.database_facts.lag_seconds);
    gauges.add("read_share", "Its share of the cluster's reads.", shares[i]);
    add_cache_gauges(status.database_facts.cache, reports[i].recent, gauges);
  }
  return gauges.text();
}

}  // namespace cistern::insights
