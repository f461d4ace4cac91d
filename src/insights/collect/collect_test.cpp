#include <gmock/gmock.h>

#include "common/sql_shape.h"
#include "insights/collect/client_directory.h"
#include "insights/collect/culprits.h"
#include "insights/collect/plan.h"
#include "insights/collect/tags.h"

namespace cistern::insights {
namespace {

using testing::ElementsAre;

TEST(Tags, OnlyCommentsInSqlcommentersFormAreKept) {
  TagReader tags;
  EXPECT_EQ(
      tags.read("/* hunter2 */ select 1 /*route='%2Fa%0Ab',job='it\\'s',traceparent='00'*/;", 0),
      "job=it's\nroute=/a\\x0ab");
  for (const char* sql : {"select '/*a=''b''*/'", "select 1 /* a='b', secret */", "select /*a='b",
                          "select 1 /* ssn='123' and name='bob' */"}) {
    EXPECT_EQ(tags.read(sql, 0), kNoTags) << sql;
  }
}

TEST(Tags, AKeyWithEndlessValuesIsLeftOut) {
  TagReader tags;
  for (std::size_t i = 0; i < TagReader::kMostValues; ++i) {
    tags.read("/*id='" + std::to_string(i) + "'*/", 0);
  }
  EXPECT_EQ(tags.read("/*id='new',job='x'*/", 0), "job=x");
}

TEST(Plans, AStatementThatImitatesAPlanLeaksNothing) {
  const auto run = read_plan(
      "duration: 1.500 ms  plan:\nQuery Text: select '\nSecret  (cost=1)\n  ->  More  (cost=1)\n'\n"
      "Query Parameters: $1 = 'x'\nLimit  (cost=0.00..1.00 rows=1 width=4)\n"
      "  ->  Seq Scan on t  (cost=0.00..9.00 rows=9 width=4)\n        Filter: (a = 'x')");
  EXPECT_EQ(run->statement, "select ?");
  EXPECT_EQ(run->plan, "Limit\n  ->  Seq Scan on t");
  EXPECT_EQ(run->time_ms, 1.5);
}

Backend backend_of(std::int64_t pid, const std::string& state, std::int64_t seconds) {
  Backend backend{
      .session = {{.pid = pid, .transaction_seconds = seconds, .state_seconds = seconds}},
      .moves_on = state == "active"};
  backend.session.state = state;
  backend.session.names[Dimension::Wait] = backend.moves_on ? "Lock:tuple" : "Client:ClientRead";
  return backend;
}

TEST(Culprits, APileUpIsCutToItsTopAndCountedWhole) {
  std::vector backends = {backend_of(1, "idle in transaction", 10)};
  std::vector<Lock> locks = {{"xid", 1, "ExclusiveLock", true},
                             {"xid", 2, "ShareLock", false, 90},
                             {"row", 2, "ExclusiveLock", true}};
  for (int pid = 2; pid <= 501; ++pid) {
    backends.push_back(backend_of(pid, "active", 9));
    if (pid > 2) locks.push_back({"row", pid, "ExclusiveLock", false, 91});
  }
  Sample sample;
  find_culprits(backends, find_lock_waits(locks), 100, sample);
  ASSERT_EQ(sample.culprits.size(), 1U);
  EXPECT_EQ(std::pair(sample.culprits[0].pid, sample.culprits[0].victims), std::pair(1L, 500L));
  EXPECT_EQ(sample.blocking.size(), 100U);
  EXPECT_THAT(sample.blocking[1].blocked_by, ElementsAre(1));
  EXPECT_THAT(sample.blocking[99].blocked_by, ElementsAre(2));
}

TEST(Culprits, TheOldestTransactionHoldsBackVacuumAndNotThoseWhoseSnapshotsSeeIt) {
  std::vector backends = {backend_of(1, "active", 70), backend_of(2, "idle in transaction", 90)};
  for (Backend& each : backends) each.session.xid_age = 5000;
  Sample sample;
  find_culprits(backends, {}, 100, sample);
  ASSERT_EQ(sample.culprits.size(), 2U);
  EXPECT_EQ(sample.culprits[0].blame, Blame::IdleTransaction);
  EXPECT_EQ(std::pair(sample.culprits[1].blame, sample.culprits[1].pid),
            std::pair(Blame::HoldingVacuum, 2L));
}

TEST(ClientDirectory, ALinkSpeaksOnlyForATransactionThatItSaw) {
  const Instant asked = Instant::clock::now();
  const std::chrono::milliseconds moment(1);
  PoolerLinks links{asked, {{{7, 5000}, {"a@b", "10.0.0.1"}}}};
  links.hosts[{"a@b", "web"}] = {{"10.0.0.1", asked}, {"10.0.0.2", asked}};
  const LinksByPooler poolers = {{"one", std::make_shared<PoolerLinks>(links)}};
  EXPECT_EQ(host_behind(poolers, {7, 5000, "web", asked - moment}), "10.0.0.1");
  EXPECT_EQ(host_behind(poolers, {7, 5000, "web", asked + moment}), "");
  EXPECT_EQ(host_behind(poolers, {7, 6000, "web", asked - moment}), std::nullopt);
}

TEST(ClientDirectory, ShortStatementsAreSharedAmongThoseWhoWereRunningThem) {
  PoolerLinks links{Instant::clock::now(), {{{7, 5000}, {"a@b"}}}};
  links.senders[{"a@b", "web", fingerprint_sql("SELECT 1")}].hosts = {"10.0.0.1", "10.0.0.2"};
  const LinksByPooler poolers = {{"one", std::make_shared<PoolerLinks>(links)}};
  EXPECT_EQ(likely_host(poolers, {7, 5000, "web"}, "select ?", 0), "10.0.0.1");
  EXPECT_EQ(likely_host(poolers, {7, 5000, "web"}, "select ?", 1), "10.0.0.2");
  EXPECT_EQ(likely_host(poolers, {7, 5000, "web"}, "commit", 0), "");
  EXPECT_EQ(likely_host(poolers, {7, 5000, "job"}, "select ?", 0), "");
}

}  // namespace
}  // namespace cistern::insights
