#include "pooler/upgrade/totals.h"

#include <algorithm>

#include "pooler/upgrade/fields.h"

namespace cistern {
namespace {

using Numbers = google::protobuf::RepeatedField<std::uint64_t>;

void write_gains(std::span<const std::uint64_t> present, std::span<const std::uint64_t> sent,
                 Numbers& to) {
  for (std::size_t i = 0; i < present.size(); ++i) to.Add(present[i] - sent[i]);
}

// Either build may have more of them.
void read_numbers(const Numbers& from, std::span<std::uint64_t> to) {
  std::copy_n(from.begin(), std::min<std::size_t>(from.size(), to.size()), to.begin());
}

}  // namespace

void TotalsWriter::write(const Survey& survey, handover::Totals& to) {
  for (const Survey::OfRoute& each : survey.routes) {
    const Stats& stats = each.stats;
    const Stats sent = std::exchange(sent_[each.route->id], stats);
    if (stats.counts == sent.counts && stats.pins == sent.pins) continue;
    ReadCounts sent_reads = std::exchange(sent_reads_[each.route->id], each.reads);
    handover::Totals::OfRoute& saved = *to.add_routes();
    encode(*each.route, *saved.mutable_route());
    write_gains(stats.counts, sent.counts, *saved.mutable_counts());
    for (const auto& [host, count] : each.reads.by_standby)
      (*saved.mutable_standby_reads())[host] = count - sent_reads.by_standby[host];
    for (const auto& [reason, count] : each.reads.by_reason)
      (*saved.mutable_writer_requests())[reason] = count - sent_reads.by_reason[reason];
    write_gains(stats.pins, sent.pins, *saved.mutable_pins());
    for (std::size_t i = 0; i < stats.histograms.size(); ++i) {
      write_gains(stats.histograms[i].buckets, sent.histograms[i].buckets,
                  *saved.add_histograms()->mutable_buckets());
    }
  }
  const ClientCounts& counts = survey.client_counts;
  const ClientCounts sent = std::exchange(sent_counts_, counts);
  to.set_accepted(counts.accepted - sent.accepted);
  to.set_closed(counts.closed - sent.closed);
  write_gains(counts.failed_logins, sent.failed_logins, *to.mutable_failed_logins());
}

void add_totals(const handover::Totals& from, Directory& directory, Workers& workers) {
  std::vector<std::tuple<RoutePtr, Stats, ReadCounts>> gains;
  for (const handover::Totals::OfRoute& saved : from.routes()) {
    auto& [route, stats, reads] =
        gains.emplace_back(decode(saved.route(), directory), Stats{}, ReadCounts{});
    for (const auto& each : saved.standby_reads()) reads.by_standby[each.first] = each.second;
    for (const auto& each : saved.writer_requests()) reads.by_reason[each.first] = each.second;
    read_numbers(saved.counts(), stats.counts);
    read_numbers(saved.pins(), stats.pins);
    for (int i = 0; i < saved.histograms_size() && std::cmp_less(i, stats.histograms.size()); ++i) {
      read_numbers(saved.histograms(i).buckets(), stats.histograms[i].buckets);
    }
  }
  ClientCounts counts{from.accepted(), from.closed()};
  read_numbers(from.failed_logins(), counts.failed_logins);

  WorkerParts& first = workers.all().front();
  first.worker.loop().post([&first, gains = std::move(gains), counts] {
    for (const auto& [route, stats, reads] : gains) {
      first.worker.shard(*route).stats += stats;
      first.worker.shard(*route).reads += reads;
    }
    first.clients.counts() += counts;
  });
}

}  // namespace cistern
