#include "pooler/cluster/host_group.h"

#include <gtest/gtest.h>

#include <array>

namespace cistern {
namespace {

using namespace std::chrono_literals;
using Target = TargetSessionAttrs;

HostReport primary_on(std::uint32_t timeline, std::uint64_t position = 100) {
  return {.system = 7, .timeline = timeline, .position = position};
}

HostReport standby_at(std::uint64_t position = 100, std::uint32_t timeline = 1) {
  return {.standby = true,
          .system = 7,
          .timeline = timeline,
          .position = position,
          .received = position};
}

// Three hosts, whose checks take a millisecond.
class Trio {
 public:
  explicit Trio(Target target, Duration max_lag = {})
      : group_(target, {&hosts_[0], &hosts_[1], &hosts_[2]}), max_lag_(max_lag) {}

  bool hear(std::size_t host, const HostReport& report) {
    hosts_[host].observe(report, now_, now_ + 1ms);
    now_ += 1ms;
    return group_.update(max_lag_);
  }
  void hear_all(const std::array<HostReport, 3>& reports) {
    for (std::size_t i = 0; i < 6; ++i) hear(i % 3, reports[i % 3]);
  }
  void miss(std::size_t host, Fault fault = Fault::Unreachable) {
    hosts_[host].fail(fault, "no answer", now_, 3s);
    group_.update(max_lag_);
  }
  void wait(Duration time) { now_ += time; }
  std::optional<Duration> lag(std::size_t host) const { return group_.lag(host); }

  // A letter for each: Fit, undecided (?), unfit (-), Behind, Deposed or Lost.
  std::string verdicts() const {
    std::string letters;
    for (std::size_t i = 0; i < 3; ++i) letters += "F?-BDL"[static_cast<int>(group_.fitness(i))];
    return letters;
  }

 private:
  std::array<HostState, 3> hosts_;
  HostGroup group_;
  Duration max_lag_;
  Time now_ = Time(1h);
};

TEST(Writer, EveryHostIsFitWithoutATarget) { EXPECT_EQ(Trio(Target::Any).verdicts(), "FFF"); }

TEST(Writer, IsNotChosenBeforeEveryHostIsHeard) {
  Trio trio(Target::ReadWrite);
  trio.hear(0, primary_on(1));
  trio.hear(1, standby_at());
  EXPECT_EQ(trio.verdicts(), "?-?");
  trio.hear(2, primary_on(2));
  EXPECT_EQ(trio.verdicts(), "D-?");
  trio.hear(0, primary_on(1));
  trio.miss(1);
  EXPECT_EQ(trio.verdicts(), "DDF");
}

TEST(Writer, APromotionCountsAtOnceThoughTheOldWriterSeemsWell) {
  Trio trio(Target::ReadWrite);
  trio.hear_all({primary_on(1), standby_at(), standby_at()});
  EXPECT_EQ(trio.verdicts(), "FDD");
  EXPECT_FALSE(trio.hear(0, primary_on(1, 200)));
  EXPECT_TRUE(trio.hear(1, primary_on(2)));
  EXPECT_EQ(trio.verdicts(), "DFD");
}

TEST(Writer, AnOldOneStaysOutEvenWhenTheNewOneDies) {
  Trio trio(Target::ReadWrite);
  trio.hear_all({primary_on(1), primary_on(2), standby_at()});
  trio.miss(1);
  trio.hear(0, primary_on(1));
  trio.hear(2, standby_at());
  EXPECT_EQ(trio.verdicts(), "D--");
}

TEST(Writer, OneThatReturnsWaitsForNewsOfAPromotion) {
  Trio trio(Target::ReadWrite);
  trio.hear_all({primary_on(1), standby_at(), standby_at()});
  trio.miss(0);
  trio.hear(0, primary_on(1));
  trio.hear(1, standby_at());
  EXPECT_EQ(trio.verdicts(), "?--");
  trio.hear(2, standby_at());
  EXPECT_EQ(trio.verdicts(), "FDD");
}

TEST(Writer, AStandbyOnAHigherTimelineDeposesIt) {
  Trio trio(Target::Primary);
  trio.hear_all({primary_on(1), standby_at(100, 2), standby_at()});
  EXPECT_EQ(trio.verdicts(), "D--");
}

TEST(Writer, StaysWhereTimelinesDoNotDecide) {
  Trio trio(Target::ReadWrite);
  HostReport stranger = primary_on(9);
  stranger.system = 8;
  trio.hear_all({standby_at(), primary_on(2), standby_at()});
  trio.hear_all({primary_on(2), primary_on(2), stranger});
  EXPECT_EQ(trio.verdicts(), "DFD");
}

TEST(Writer, ANewTimelineOnTheSameHostIsAChange) {
  Trio trio(Target::ReadWrite);
  trio.hear_all({primary_on(1), standby_at(), standby_at()});
  EXPECT_TRUE(trio.hear(0, primary_on(2)));
}

TEST(Writer, ANameThatGoesBackToTheOldOneIsFencedUntilItReturns) {
  Trio trio(Target::ReadWrite);
  trio.hear_all({primary_on(2), standby_at(), standby_at()});
  trio.hear_all({primary_on(1), standby_at(), standby_at()});
  EXPECT_EQ(trio.verdicts(), "D--");
  trio.hear_all({primary_on(2), standby_at(), standby_at()});
  EXPECT_EQ(trio.verdicts(), "FDD");
}

TEST(Writer, AHostThatIsRebuiltLosesItsOldTimeline) {
  HostReport stranger = primary_on(1);
  stranger.system = 8;
  Trio trio(Target::ReadWrite);
  trio.hear_all({primary_on(1), primary_on(2), standby_at()});
  trio.hear_all({primary_on(1), standby_at(), standby_at()});
  EXPECT_EQ(trio.verdicts(), "FDD");
  trio.hear(0, primary_on(3));
  trio.hear_all({stranger, standby_at(), standby_at()});
  EXPECT_EQ(trio.verdicts(), "FDD");
}

TEST(Writer, IsLostOnlyAfterLastingSilence) {
  for (const Fault fault : {Fault::Unreachable, Fault::Restarting, Fault::Rejected}) {
    Trio trio(Target::ReadWrite);
    trio.hear_all({primary_on(1), standby_at(), standby_at()});
    trio.miss(0, fault);
    EXPECT_EQ(trio.verdicts(), "---");
    trio.wait(3s);
    trio.miss(0, fault);
    EXPECT_EQ(trio.verdicts(), fault == Fault::Unreachable ? "L--" : "---");
  }
}

TEST(Targets, AReadOnlyPrimaryIsJudgedAsLibpqDoes) {
  HostReport fenced = primary_on(1);
  fenced.read_only = true;
  for (const auto& [target, expected] : {std::pair{Target::ReadWrite, "---"},
                                         {Target::Primary, "FDD"},
                                         {Target::ReadOnly, "FFF"},
                                         {Target::Standby, "-FF"},
                                         {Target::PreferStandby, "-FF"}}) {
    Trio trio(target);
    trio.hear_all({fenced, standby_at(), standby_at()});
    EXPECT_EQ(trio.verdicts(), expected) << keyword(target);
  }
}

TEST(Readers, OnlyPreferStandbyFallsBackToTheWriter) {
  for (const Target target : {Target::PreferStandby, Target::Standby, Target::ReadOnly}) {
    Trio trio(target);
    trio.hear_all({primary_on(1), standby_at(), standby_at()});
    trio.miss(1);
    trio.miss(2);
    EXPECT_EQ(trio.verdicts(), target == Target::PreferStandby ? "F--" : "---");
    trio.hear(2, standby_at());
    EXPECT_EQ(trio.verdicts(), "--F");
  }
}

TEST(Readers, AreNotUsedBeforeEveryHostIsHeard) {
  Trio trio(Target::Standby);
  trio.hear(1, standby_at());
  trio.miss(2);
  EXPECT_EQ(trio.verdicts(), "?\?-");
  trio.hear(0, primary_on(1));
  EXPECT_EQ(trio.verdicts(), "-F-");
}

TEST(Readers, OneOnAnOldTimelineIsOutUntilItIsInStepWithTheWriter) {
  Trio trio(Target::Standby);
  trio.hear_all({primary_on(2, 200), standby_at(100), standby_at(150, 2)});
  EXPECT_EQ(trio.verdicts(), "--F");
  trio.hear(1, standby_at(200));
  EXPECT_EQ(trio.verdicts(), "-FF");
  trio.hear_all({primary_on(2, 400), standby_at(300), standby_at(300, 2)});
  EXPECT_EQ(trio.verdicts(), "-FF");
  trio.miss(1);
  trio.hear(1, standby_at(350));
  EXPECT_EQ(trio.verdicts(), "--F");
}

TEST(Readers, OneThatWasAheadOfTheWriterStaysOutUntilItShowsItsTimeline) {
  Trio trio(Target::Standby);
  trio.hear_all({primary_on(2, 200), standby_at(300), standby_at(100, 2)});
  trio.hear_all({primary_on(2, 300), standby_at(300), standby_at(100, 2)});
  EXPECT_EQ(trio.verdicts(), "-DF");
  trio.hear(1, standby_at(300, 2));
  EXPECT_EQ(trio.verdicts(), "-FF");
}

TEST(Readers, APositionProvesNothingAtTheEndOfAPageOrAgainstALiveTimeline) {
  Trio trio(Target::Standby);
  HostReport live = standby_at(8200);
  live.timeline_is_live = true;
  trio.hear(0, primary_on(2, 8192));
  trio.hear_all({primary_on(2, 8200), standby_at(8192), live});
  EXPECT_EQ(trio.verdicts(), "--D");
}

TEST(Readers, WaitingForTheRestOfARecordIsNoLagUnlessACommitIsMissing) {
  Trio trio(Target::Standby, 10s);
  trio.hear_all({primary_on(1), standby_at(), standby_at()});
  HostReport primary = primary_on(1, 16384);
  HostReport current = standby_at(5000);
  current.received = primary.position;
  HostReport stuck = current;
  primary.xmax = current.xmax = 9;
  stuck.xmax = 8;
  trio.hear_all({primary, current, stuck});
  trio.wait(11s);
  trio.hear_all({primary, current, stuck});
  EXPECT_EQ(trio.verdicts(), "-FB");
  primary.position = *current.received = 16400;
  trio.hear_all({primary, current, stuck});
  EXPECT_EQ(trio.verdicts(), "-FB");
  trio.wait(11s);
  trio.hear_all({primary, current, stuck});
  EXPECT_EQ(trio.verdicts(), "-BB");
}

TEST(Readers, AnIdleClusterHasNoLag) {
  Trio trio(Target::Standby, 10s);
  HostReport idle = standby_at();
  idle.replay_age = 5h;
  trio.hear_all({primary_on(1), idle, idle});
  trio.wait(1h);
  trio.hear_all({primary_on(1, 200), idle, idle});
  EXPECT_EQ(trio.verdicts(), "-FF");
  EXPECT_LT(trio.lag(1), 1s);
}

TEST(Readers, OneThatLagsIsOutUntilItIsWellWithinTheLimit) {
  Trio trio(Target::Standby, 10s);
  trio.hear_all({primary_on(1), standby_at(), standby_at()});
  for (const std::uint64_t position : {200, 300, 400}) {
    trio.hear(0, primary_on(1, position));
    trio.wait(4s);
  }
  trio.hear(1, standby_at(100));
  trio.hear(2, standby_at(200));
  EXPECT_EQ(trio.verdicts(), "-BF");
  trio.hear(1, standby_at(200));
  EXPECT_EQ(trio.verdicts(), "-BF");
  trio.hear(1, standby_at(300));
  EXPECT_EQ(trio.verdicts(), "-FF");
}

TEST(Readers, LagFromBeforeTheFirstCheckCounts) {
  Trio trio(Target::Standby, 10s);
  HostReport stale = standby_at(50);
  stale.replay_age = 1min;
  trio.hear_all({primary_on(1), stale, standby_at()});
  EXPECT_EQ(trio.verdicts(), "-BF");
}

TEST(Readers, StayFitWhileTheWriterIsDown) {
  Trio trio(Target::Standby, 10s);
  trio.hear_all({primary_on(1), standby_at(), standby_at()});
  trio.miss(0);
  trio.wait(1h);
  HostReport cut_off = standby_at();
  cut_off.received.reset();
  trio.hear(1, cut_off);
  EXPECT_EQ(trio.verdicts(), "-FF");
}

TEST(Readers, WithoutAListedWriterEachIsJudgedByItsOwnStream) {
  Trio trio(Target::Standby, 10s);
  trio.hear_all({standby_at(), standby_at(), standby_at()});
  HostReport cut_off = standby_at();
  cut_off.received.reset();
  HostReport stuck = standby_at();
  stuck.received = 200;
  trio.hear_all({standby_at(), cut_off, stuck});
  EXPECT_EQ(trio.verdicts(), "FFF");
  trio.wait(11s);
  trio.hear_all({standby_at(), cut_off, stuck});
  EXPECT_EQ(trio.verdicts(), "FBB");
}

}  // namespace
}  // namespace cistern
