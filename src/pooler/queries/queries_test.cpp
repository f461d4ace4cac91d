#include <gtest/gtest.h>

#include "pooler/queries/query_ledger.h"
#include "pooler/queries/query_table.h"
#include "pooler/queries/request_sql.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;

TEST(Latencies, BoundsAreAtMostAFifthApartAndEachTakesWhatIsWithinIt) {
  for (std::size_t i = 1; i < Latencies::kBuckets; ++i) {
    EXPECT_LE(5 * Latencies::bound(i), 6 * Latencies::bound(i - 1));
    Latencies latencies;
    latencies.add(Latencies::bound(i - 1) + 1us);
    latencies.add(Latencies::bound(i));
    EXPECT_EQ(latencies.buckets()[i], 2U);
  }
}

TEST(Latencies, PercentilesAreBounds) {
  Latencies latencies;
  EXPECT_EQ(latencies.percentile(0.5), 0us);
  for (int i = 0; i < 98; ++i) latencies.add(120us);
  latencies.add(150us);
  latencies.add(1000h);
  EXPECT_EQ(latencies.percentile(0.5), 128us);
  EXPECT_EQ(latencies.percentile(0.99), 152us);
  EXPECT_EQ(latencies.percentile(1), Latencies::bound(Latencies::kBuckets - 1));
}

TEST(Tally, HoldsFewNames) {
  Tally tally;
  for (int i = 0; i < 100; ++i) tally.add(std::to_string(i));
  EXPECT_TRUE(tally.text().starts_with("0:1 1:1 "));
  EXPECT_TRUE(tally.text().ends_with(" other:84"));
}

TEST(QueryTable, WhenFullItReportsEverythingAndKeepsWhatIsHeld) {
  QueryTable table;
  std::uint64_t reported = 0;
  const auto count = [&](const QueryTable::Report& report) {
    EXPECT_LE(report.size(), 301U);
    for (const QueryRow& row : report) reported += row.counts.calls;
  };
  table.set_capacity(300);
  table.set_overflow(count);
  const QueryScope scope("app");
  const QueryRef held(&table.identify(scope, "select 1"));
  for (int i = 0; i < 1000; ++i)
    ++table.identify(scope, "table t" + std::to_string(i)).counts.calls;
  count(table.take_report());
  EXPECT_EQ(reported, 1000U);
  EXPECT_EQ(&table.identify(scope, "SELECT 2"), held.get());
  EXPECT_NE(&table.identify(QueryScope("other"), "select 1"), held.get());
}

TEST(QueryLedger, ARowThatWasDroppedCountsAfresh) {
  QueryLedger ledger;
  ledger.set_capacity(1);
  const Time start = Time() + 1h;
  const auto add = [&](std::uint64_t fingerprint, std::uint64_t calls, Duration after) {
    ledger.add({{.fingerprint = fingerprint, .counts = {.calls = calls}}}, start + after);
    const QueryLedger::Entry& entry = ledger.entries().begin()->second;
    return std::tuple(entry.row.fingerprint, entry.row.counts.calls, entry.since - start);
  };
  add(1, 10, 0s);
  EXPECT_EQ(add(1, 10, 1s), std::tuple(1U, 20U, 0s));
  EXPECT_EQ(add(2, 15, 2s), std::tuple(1U, 20U, 0s));
  EXPECT_EQ(add(2, 15, 3s), std::tuple(2U, 15U, 3s));
}

TEST(RequestSql, TheFirstWorkIsFoundBehindABegin) {
  ClientSession client;
  client.unnamed = "select 'stale'";
  Buffer requests;
  Writer(requests, frontend::kParse).text("").text("BEGIN READ ONLY").u16(0);
  Writer(requests, frontend::kBind).text("").text("").u16(0).u16(0).u16(0);
  EXPECT_EQ(first_work_in(requests.view(), client), "BEGIN READ ONLY");
  Writer(requests, frontend::kQuery).text("begin; select 1");
  EXPECT_EQ(first_work_in(requests.view(), client), "begin; select 1");
}

}  // namespace
}  // namespace cistern
