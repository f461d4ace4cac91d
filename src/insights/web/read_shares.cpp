#include "insights/web/read_shares.h"

#include <algorithm>
#include <map>

namespace cistern::insights {
namespace {

// Fewer are the servers' own chores, and the lag of their counters.
constexpr double kFewestReads = 60;

using Cluster = std::vector<const ServerReport*>;

bool is_standby(const ServerReport* server) { return server->status.database_facts.is_standby; }

// `host` is a label of metric::kRoutedReads.
bool goes_by(const ServerReport* server, const std::string& host) {
  if (host == metric::kWriter) return !is_standby(server);
  return host == server->status.database.label ||
         server->status.database_facts.known_as.contains(host);
}

std::map<std::string, double> routed_reads(const Cluster& cluster) {
  std::map<std::string, double> reads;
  for (const ServerReport* each : cluster) {
    for (const auto& [host, history] : each->recent.labelled(metric::kRoutedReads)) {
      reads[host] += history->total.sum;
    }
  }
  return reads;
}

double read_only_transactions(const ServerReport& server) {
  return std::max(0.0, server.recent.total(metric::kTransactions).sum -
                           server.recent.total(metric::kWriteTransactions).sum);
}

// A pooler that routes reads also asks the servers how far their WAL is, as often as once a read.
// The servers count those questions as transactions, so the pooler's own count comes first.
std::optional<double> share_of(const ServerReport& server, const Cluster& cluster) {
  double own = 0, total = 0;
  bool some_unplaced = false;
  for (const auto& [host, reads] : routed_reads(cluster)) {
    total += reads;
    if (goes_by(&server, host)) own += reads;
    some_unplaced |= std::ranges::none_of(
        cluster, [&, &name = host](const ServerReport* each) { return goes_by(each, name); });
  }
  if (total >= kFewestReads) {
    const bool in_doubt = own == 0 && some_unplaced && is_standby(&server);
    return in_doubt ? std::nullopt : std::optional(own / total);
  }
  total = 0;
  for (const ServerReport* each : cluster) total += read_only_transactions(*each);
  return total >= kFewestReads ? std::optional(read_only_transactions(server) / total)
                               : std::nullopt;
}

}  // namespace

std::vector<std::optional<double>> read_shares(const std::vector<ServerReport>& reports) {
  std::map<std::string, Cluster> clusters;
  for (const ServerReport& each : reports) {
    const std::string& name = each.status.database_facts.cluster;
    if (!name.empty()) clusters[name].push_back(&each);
  }
  std::vector<std::optional<double>> shares;
  for (const ServerReport& each : reports) {
    const Cluster& cluster = clusters[each.status.database_facts.cluster];
    const bool telling = cluster.size() > 1 && std::ranges::any_of(cluster, is_standby);
    shares.push_back(telling ? share_of(each, cluster) : std::nullopt);
  }
  return shares;
}

}  // namespace cistern::insights
