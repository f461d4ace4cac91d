#include <gmock/gmock.h>

#include "insights/web/access.h"
#include "insights/web/report.h"

namespace cistern::insights {
namespace {

// Which of three steps are marked, given the seconds sampled in each.
std::vector<bool> gaps_of(std::int64_t step, const std::vector<std::int64_t>& sampled,
                          std::int64_t failures = 0) {
  ServerReport report{.now = 1'000'000, .history_start = 0, .view = {{step * 10, step * 13, step}}};
  for (const std::int64_t count : sampled) {
    report.view.metrics[std::string(metric::kSamples)].steps.push_back({.count = count});
  }
  report.view.metrics[std::string(metric::kOutage)].steps = {{}, {.count = failures}, {}};
  return find_gaps(report);
}

TEST(Gaps, EveryOutageIsMarkedAtEveryZoom) {
  using testing::ElementsAre;
  EXPECT_THAT(gaps_of(30, {20, 20, 30}), ElementsAre(true, true, false));
  EXPECT_THAT(gaps_of(30, {28, 28, 30}), ElementsAre(true, true, false));
  EXPECT_THAT(gaps_of(3600, {3600, 3580, 3600}), ElementsAre(false, true, false));
  EXPECT_THAT(gaps_of(3600, {3600, 3599, 3600}, 1), ElementsAre(false, true, false));
  EXPECT_THAT(gaps_of(3600, {3600, 3599, 3600}), ElementsAre(false, false, false));
}

TEST(AccessRules, OtherAddressesAreHostsOnlyOffLoopback) {
  const HttpRequest request{.host = "192.0.2.1:8432", .token = "a long secret"};
  EXPECT_EQ(AccessRules{}.check(request)->status, 403U);
  EXPECT_EQ(AccessRules{}.check({})->status, 403U);
  EXPECT_FALSE((AccessRules{.token = "a long secret", .loopback_only = false}.check(request)));
  EXPECT_EQ((AccessRules{.token = "another", .loopback_only = false}.check(request))->status, 401U);
}

}  // namespace
}  // namespace cistern::insights
