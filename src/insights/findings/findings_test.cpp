#include "insights/findings/findings.h"

#include <gmock/gmock.h>

namespace cistern::insights {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr std::int64_t kEnd = 7200;

// Two hours of samples, judged at any zoom.
class Story {
 public:
  Story() { hold(metric::kSamples, 1); }

  // Over the seconds from `from` to `to` before the end.
  Story& hold(std::string_view name, double value, std::int64_t from = kEnd, std::int64_t to = 0) {
    for (std::int64_t time = kEnd - from; time < kEnd - to; ++time) {
      values_[std::string(name)][time] = value;
    }
    return *this;
  }

  Story& fill_pool(std::int64_t from, std::int64_t to, const std::vector<std::string>& limits) {
    hold(metric::kPoolerSamples, 1);
    hold("full_pool_waiting:a@b", 3, from, to).hold("full_pool_servers:a@b", 10, from, to);
    for (const std::string& limit : limits) hold("full_pool_limit:a@b:" + limit, 10, from, to);
    return *this;
  }

  std::vector<Finding> judge(std::int64_t step = 30) const {
    return find_findings({view(0, step), view(kEnd - 60, 1), &cache});
  }

  Overview view(std::int64_t from, std::int64_t step) const {
    Overview view{{from, kEnd, step}};
    for (const auto& [name, values] : values_) {
      for (auto each = values.lower_bound(from); each != values.end(); ++each) {
        MetricHistory& history = view.metrics[name];
        history.steps.resize(view.steps());
        history.steps[view.index(each->first)].add({each->second, each->second, 1});
        history.total.add({each->second, each->second, 1});
      }
    }
    for (const auto& [name, load] : waits) {
      view.top[Dimension::Wait].push_back({name, load});
      view.load += load;
    }
    std::ranges::copy_if(culprits, std::back_inserter(view.culprits),
                         [&](const Session& each) { return each.seen >= from; });
    view.plans = plans;
    return view;
  }

  std::map<std::string, double> waits;
  std::vector<Session> culprits;
  std::vector<PlanHistory> plans;
  CacheFacts cache;

 private:
  std::map<std::string, std::map<std::int64_t, double>> values_;
};

TEST(Findings, ABusyButHealthyServerHasNoneAndOnlyWhatWasSampledIsVouchedFor) {
  Story story;
  story.hold(metric::kSessions, 0.5).waits = {{"CPU", 9}, {"IO:DataFileRead", 1}};
  EXPECT_THAT(story.judge(), IsEmpty());
  EXPECT_THAT(checks_made(story.view(0, 30)), testing::ElementsAre("churn"));
}

TEST(Findings, TheCacheIsAdvisedOnlyForSlowReads) {
  const auto reading = [](double pages, double hits) {
    Story story;
    story.waits = {{"CPU", 1}, {"IO:DataFileRead", 3}};
    story.hold(metric::kBlocksRead, pages).hold(metric::kCacheHits, hits);
    return story.hold(metric::kCacheMisses, hits).judge().at(0);
  };
  EXPECT_THAT(reading(2000, 0).title, HasSubstr("would cut"));
  EXPECT_THAT(reading(2000, 0).evidence,
              testing::ElementsAre(HasSubstr("75%"), HasSubstr("1.5 ms")));
  EXPECT_THAT(reading(2000, 1000).evidence.back(), HasSubstr("hit ratio is 50%"));
  EXPECT_EQ(reading(200'000, 0).severity, Severity::Notice);
}

TEST(Findings, TheSmallestCacheThatIsEnoughIsNamed) {
  Story story;
  story.cache = {.disk_reads = 90'000,
                 .curve = {{512 << 20, 0.3, 10}, {1 << 30, 0.79, 50}, {1536 << 20, 0.8, 51}}};
  for (const std::int64_t size : {0, 500 << 20}) {
    story.cache.size = size;
    EXPECT_THAT(story.judge().at(0).advice, HasSubstr("cistern_cache.size = '1GB'"));
  }
  story.cache.size = 1 << 30;
  EXPECT_THAT(story.judge(), IsEmpty());
  story.cache.size = 0;
  story.cache.curve[1].time_saved_ms = 0;
  EXPECT_THAT(story.judge().at(0).advice, HasSubstr("no cache is needed"));
}

TEST(Findings, ALargerPoolIsAdvisedOnlyWithCpuToSpare) {
  Story story;
  story.hold(metric::kCpus, 4).fill_pool(60, 0, {"pool_size"}).waits = {{"CPU", 1}};
  EXPECT_THAT(story.judge().at(0).advice, HasSubstr("Try pool_size = 13,"));
  story.waits = {{"CPU", 6}};
  EXPECT_THAT(story.judge().at(0).advice, HasSubstr("only move the queue"));
}

TEST(Findings, AFullPoolIsJudgedAlikeAtEveryZoom) {
  for (const std::int64_t step : {5, 30, 600, 3600}) {
    EXPECT_EQ(Story().fill_pool(15, 0, {"pool_size"}).judge(step).at(0).severity,
              Severity::Problem);
    const Finding past = Story().fill_pool(900, 420, {"pool_size"}).judge(step).at(0);
    EXPECT_EQ(past.severity, Severity::Resolved);
    EXPECT_THAT(past.advice, IsEmpty());
  }
}

TEST(Findings, APoolIsNotResolvedByTheSamplesOfAnotherPooler) {
  Story story;
  story.hold(metric::kPoolerSamples, 1).hold("full_pool_waiting:a@b on two:6432", 3, 90, 30);
  EXPECT_EQ(story.hold("pooler_outage:one:6432", 1, 30).judge().at(0).severity, Severity::Resolved);
  EXPECT_EQ(story.hold("pooler_outage:two:6432", 1, 30).judge().at(0).severity, Severity::Notice);
}

TEST(Findings, TheLimitThatBindsNowIsNamed) {
  Story story;
  story.fill_pool(900, 20, {"pool_size"}).fill_pool(20, 0, {"max_db_connections"});
  EXPECT_THAT(story.judge().at(0).advice, HasSubstr("Try max_db_connections = 13,"));
  EXPECT_EQ(story.hold(metric::kBlocked, 9, 60).judge().at(0).kind, "pool_blocked");
}

TEST(Findings, APoolThatSizesItselfIsToldNoSize) {
  const Finding queue = Story().fill_pool(20, 0, {"auto"}).judge().at(0);
  EXPECT_EQ(queue.title, "Clients queue for the pool a@b");
  EXPECT_THAT(queue.advice, HasSubstr("SHOW POOL_SIZES"));
  EXPECT_THAT(Story().fill_pool(20, 0, {"auto", "auto_ceiling"}).judge().at(0).advice,
              HasSubstr("Try a higher max_connections in PostgreSQL"));
}

TEST(Findings, ChurnHasTheReportsThresholdsAndOutlastsZoomingOut) {
  EXPECT_EQ(Story().hold(metric::kSessions, 3.45).judge().at(0).severity, Severity::Notice);
  Story story;
  story.hold(metric::kSessions, 0).hold(metric::kSessions, 6, 1000, 920);
  story.hold(metric::kSessionsOverMinute, 6, 940, 920);
  for (const std::int64_t step : {5, 30, 600, 3600}) {
    EXPECT_THAT(story.judge(step).at(0).evidence[0], HasSubstr("6 new sessions a second"));
  }
}

TEST(Findings, WhenChurnStopsOnlyWhatWasSeenIsSaid) {
  Story story;
  story.hold(metric::kSessions, 40).hold(metric::kSessions, 0, 30);
  story.hold(metric::kMaxConnections, 100).hold(metric::kPoolerTransactions, 5);
  EXPECT_EQ(story.judge().at(0).severity, Severity::Resolved);
  EXPECT_THAT(story.judge().at(0).advice, Not(HasSubstr("pooler")));
  const Finding refused = story.hold(metric::kFailedLogins, 40, 30).judge().at(0);
  EXPECT_EQ(refused.severity, Severity::Problem);
  EXPECT_THAT(refused.title, HasSubstr("refused"));
}

TEST(Findings, OnlyACulpritThatIsStillThereGetsACommand) {
  Session session{{.blame = Blame::IdleTransaction,
                   .seen = kEnd - 1,
                   .pid = 77,
                   .started = 1000,
                   .transaction_seconds = 40},
                  {"select ?"},
                  "idle in transaction"};
  Story story;
  story.culprits = {session};
  EXPECT_EQ(story.judge().at(0).command,
            "SELECT pg_terminate_backend(77) FROM pg_stat_activity WHERE pid = 77 AND xact_start < "
            "to_timestamp(1001);");
  story.culprits[0].seen = kEnd - 100;
  EXPECT_EQ(story.judge().at(0).severity, Severity::Resolved);
  EXPECT_THAT(story.judge().at(0).command, IsEmpty());
}

TEST(Findings, OnlyAPlanThatReplacedAFasterOneIsReported) {
  const auto findings = [](double new_ms, std::int64_t old_until) {
    Story story;
    story.plans = {{"q", "Index Scan", {1, 2, 10, 10, 100, old_until}},
                   {"q", "Seq Scan", {1, 3, 10, new_ms * 10, 500, 900}}};
    return story.judge();
  };
  EXPECT_THAT(findings(30, 500).at(0).evidence.back(),
              HasSubstr("30 ms over 10 logged runs, with Seq"));
  EXPECT_THAT(findings(1.2, 500), IsEmpty());
  EXPECT_THAT(findings(30, 899), IsEmpty());
}

}  // namespace
}  // namespace cistern::insights
