#include "insights/web/findings.h"

#include <gmock/gmock.h>

#include "insights/web/access.h"

namespace cistern::insights {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

// A minute in one step, in which each metric held still.
Overview minute_of(const std::map<std::string_view, double>& metrics,
                   const std::map<std::string, double>& waits = {}) {
  Overview view{.from = 0, .to = 60, .step = 60};
  const auto hold = [&](std::string_view name, double value) {
    const Measure measure{value * 60, value, 60};
    view.metrics[std::string(name)] = {measure, {measure}};
  };
  hold(metric::kSamples, 1);
  for (const auto& [name, value] : metrics) hold(name, value);
  for (const auto& [name, load] : waits) {
    view.top.back().push_back({name, load});
    view.load += load;
  }
  return view;
}

TEST(Findings, ABusyButHealthyServerHasNone) {
  EXPECT_THAT(
      find_findings(minute_of({{metric::kSessions, 0.5}}, {{"CPU", 9}, {"IO:DataFileRead", 1}})),
      IsEmpty());
}

TEST(Findings, TheCacheIsAdvisedOnlyForSlowReads) {
  const auto reading = [](double pages, double hits) {
    return find_findings(minute_of({{metric::kBlocksRead, pages},
                                    {metric::kCacheHits, hits},
                                    {metric::kCacheMisses, hits}},
                                   {{"CPU", 1}, {"IO:DataFileRead", 3}}))
        .at(0);
  };
  EXPECT_THAT(reading(2000, 0).title, HasSubstr("would cut"));
  EXPECT_THAT(reading(2000, 0).evidence,
              testing::ElementsAre(HasSubstr("75%"), HasSubstr("1.5 ms")));
  EXPECT_THAT(reading(2000, 1000).evidence.back(), HasSubstr("hit ratio is 50%"));
  EXPECT_EQ(reading(200'000, 0).severity, Severity::Notice);
}

TEST(Findings, ALargerPoolIsAdvisedOnlyWithCpuToSpare) {
  const auto advice = [](double cpu_load) {
    return find_findings(minute_of({{metric::kCpus, 4},
                                    {metric::kPoolerSamples, 1},
                                    {"full_pool_waiting:a@b", 3},
                                    {"full_pool_servers:a@b", 10}},
                                   {{"CPU", cpu_load}}))
        .at(0)
        .advice;
  };
  EXPECT_THAT(advice(1), HasSubstr("pool_size = 13"));
  EXPECT_THAT(advice(6), HasSubstr("only move the queue"));
}

TEST(AccessRules, OtherAddressesAreHostsOnlyOffLoopback) {
  const Request request{.host = "192.0.2.1:8432", .token = "a long secret"};
  EXPECT_EQ(AccessRules{}.check(request)->status, 403U);
  EXPECT_EQ(AccessRules{}.check({})->status, 403U);
  EXPECT_FALSE((AccessRules{.token = "a long secret", .loopback_only = false}.check(request)));
  EXPECT_EQ((AccessRules{.token = "another", .loopback_only = false}.check(request))->status, 401U);
}

}  // namespace
}  // namespace cistern::insights
