#include "pooler/admin/show_traffic.h"

#include <fmt/core.h>

namespace cistern {
namespace {

// One difference between the clocks serves for good, so that a time reads the same each time.
std::int64_t epoch_micros(Time time) {
  static const auto offset =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  return std::chrono::floor<Duration>(time.time_since_epoch() + offset).count();
}

Cell fingerprint_cell(std::uint64_t fingerprint) { return fmt::format("{:016x}", fingerprint); }
Cell micros(Seconds time) { return std::chrono::round<Duration>(time).count(); }
Cell micros(std::optional<Duration> time) { return time ? Cell(time->count()) : std::nullopt; }
Cell unless_empty(const std::string& text) { return text.empty() ? Cell(std::nullopt) : text; }

std::string histogram_text(const Latencies& latencies) {
  std::string text;
  for (std::size_t i = 0; i < Latencies::kBuckets; ++i) {
    if (const std::uint64_t count = latencies.buckets()[i])
      text += fmt::format("{}{}:{}", text.empty() ? "" : " ", Latencies::bound(i).count(), count);
  }
  return text;
}

}  // namespace

void show_queries(const ShowContext& context) {
  std::vector<const QueryLedger::Entry*> entries;
  for (const auto& [key, entry] : context.sources.ledger.entries()) entries.push_back(&entry);
  std::ranges::sort(entries, std::greater(), [](auto* each) { return each->row.counts.time; });
  Table table(context.out,
              "database fingerprint query calls:q errors:q rows:q bytes:q total_time_us:q "
              "total_wait_us:q p50_us:q p95_us:q p99_us:q pins:q error_codes hosts since_us:q "
              "histogram");
  for (const QueryLedger::Entry* entry : entries) {
    const QueryRow& row = entry->row;
    const QueryCounts& its = row.counts;
    const auto percentile = [&](double share) { return its.latencies.percentile(share).count(); };
    table.row({row.database, fingerprint_cell(row.fingerprint), row.text, its.calls, its.errors,
               its.rows, its.bytes, its.time.count(), its.wait.count(), percentile(0.5),
               percentile(0.95), percentile(0.99), its.pins, its.error_codes.text(),
               its.hosts.text(), epoch_micros(entry->since), histogram_text(its.latencies)});
  }
}

void show_blocks(const ShowContext& context) {
  std::map<std::uint64_t, std::string> texts;
  for (const auto& [key, entry] : context.sources.ledger.entries()) {
    if (context.sources.steering.blocks().contains(key.second)) texts[key.second] = entry.row.text;
  }
  Table table(context.out, "fingerprint query");
  for (const std::uint64_t fingerprint : context.sources.steering.blocks())
    table.row({fingerprint_cell(fingerprint), unless_empty(texts[fingerprint])});
}

void show_activity(const ShowContext& context) {
  Table table(context.out,
              "id:q user database addr port:i application_name class state server_host "
              "server_pid:q server_port:q transaction_us:q idle_us:q wait_us:q fingerprint query");
  const Cell null = std::nullopt;
  for (const Activity& each : context.survey.activity) {
    const auto& backend = each.backend;
    table.row({each.id, each.user, each.database, each.address.host(), each.address.port(),
               each.application_name, unless_empty(each.class_name), each.state,
               backend ? backend->host : null, backend ? backend->pid : null,
               backend ? backend->local_port : null, micros(each.transaction_age),
               micros(each.idle_for), micros(each.wait),
               each.fingerprint ? fingerprint_cell(*each.fingerprint) : null,
               each.fingerprint ? each.query : null});
  }
}

void show_applications(const ShowContext& context) {
  Table table(context.out,
              "database user application_name class servers:i waiting:i requests:q delayed:q "
              "server_time_us:q wait_time_us:q errors:q shed:q warnings:q");
  for (const GroupsOfPool& pool : context.sources.surveyor.report_groups()) {
    for (const GroupReport& its : pool.groups) {
      table.row({pool.database, pool.user, its.application, unless_empty(its.class_name), its.held,
                 its.waiting, its.totals.served, its.totals.delayed, micros(its.totals.server_time),
                 micros(its.totals.wait_time), its.errors, its.shed, its.warnings});
    }
  }
}

void show_client_memory(const ShowContext& context) {
  MemoryWarden& warden = context.sources.memory;
  Table(context.out, "used:q max:q dropped_clients:q")
      .row({std::max<std::int64_t>(warden.budget().used(), 0), warden.budget().limit(),
            warden.dropped()});
}

}  // namespace cistern
