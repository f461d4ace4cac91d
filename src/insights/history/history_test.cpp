#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "insights/history/frame_codec.h"
#include "insights/history/overview.h"
#include "insights/history/recorder.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kMidnight = 1'772'409'600;
constexpr std::int64_t kDay = 86400;

class History : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directory(folder_);
    reopen();
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void reopen(std::optional<std::int64_t> retention = std::nullopt) {
    recorder_.reset();
    recorder_ = Recorder::open(path_, "db:5432", retention).value();
  }

  void record(std::int64_t second, const std::string& user, std::int64_t sessions) {
    Sample sample{.time = kMidnight + second};
    sample.sessions.push_back({{"select ?", user, "host", "app", "db", "", "CPU"}, sessions, 42});
    sample.statements.push_back({42, {2, 0, 5}});
    record(std::move(sample));
  }

  void record(Sample sample) {
    sample.measure(metric::kSamples, 1);
    ASSERT_TRUE(recorder_->record(sample));
  }

  void record_hours(std::int64_t first, std::int64_t count) {
    for (std::int64_t hour = first; hour < first + count; ++hour)
      record(hour * 3600 + 30, "app", 1);
  }

  Overview read(std::int64_t from, std::int64_t to, OverviewRequest request = {}) const {
    request.from = kMidnight + from;
    request.to = kMidnight + to;
    request.stack_by = Dimension::User;
    return read_overview(path_, request).value();
  }

  double samples_kept() const { return read(0, 1000 * kDay).total(metric::kSamples).sum; }

  const std::string folder_ = testing::TempDir() + "history-" + std::to_string(getpid());
  const std::string path_ = folder_ + "/history.db";
  std::unique_ptr<Recorder> recorder_;
};

TEST_F(History, EveryLevelGivesTheSameAnswerAcrossARestart) {
  for (int second = 0; second < 4500; second += 15) {
    if (second == 3615) reopen();
    record(second, second % 2 == 0 ? "even" : "odd", second % 2 == 0 ? 2 : 6);
  }
  for (const std::int64_t span : {4500, 12'000, 120'000, 700'000}) {
    const Overview view = read(0, span);
    EXPECT_EQ(view.total(metric::kSamples).sum, 300) << view.step;
    EXPECT_DOUBLE_EQ(view.load, 4);
    EXPECT_EQ(view.series[0].name, "odd");
    EXPECT_DOUBLE_EQ(view.series[0].values[0], 3);
    EXPECT_EQ(view.top[0][0].work->calls, 600);
  }
}

TEST_F(History, NamesThatSqliteReadsSpeciallyAreFilesToo) {
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(folder_);
  for (const std::string name : {":memory:", "file:load.db?mode=memory"}) {
    recorder_ = Recorder::open(name, "db:5432", kDay).value();
    record(0, "ann", 1);
    EXPECT_EQ(read_history_start(folder_ + "/" + name), kMidnight) << name;
  }
  std::filesystem::current_path(before);
}

TEST_F(History, TheWriteAheadLogShrinksAfterALargeTransaction) {
  record(0, std::string(6 << 20, 'u'), 1);
  ASSERT_GT(std::filesystem::file_size(path_ + "-wal"), 12U << 20);
  record(1, "ann", 1);
  EXPECT_LE(std::filesystem::file_size(path_ + "-wal"), 8U << 20);
}

TEST_F(History, ASampleFromAClockSetBackJoinsTheSums) {
  record(0, "app", 1);
  record(8000, "app", 1);
  record(30, "app", 4);
  for (const std::int64_t span : {9000, 700'000}) EXPECT_DOUBLE_EQ(read(0, span).load, 2);
}

TEST_F(History, SecondsLastADayAndTheRestAsLongAsAsked) {
  record(5, "early", 1);
  EXPECT_EQ(read(0, 60).step, 1);
  record_hours(24, 26);
  EXPECT_EQ(read(0, 60).step, 60);
  EXPECT_EQ(read(0, 60).series.at(0).name, "early");
  record_hours(50, 143);
  EXPECT_TRUE(read(0, 60).series.empty());
  EXPECT_EQ(read_history_start(path_).value(), kMidnight + kDay);
  EXPECT_EQ(Sqlite::open(path_, false)->number("SELECT count(*) FROM names WHERE text = 'early'"),
            0);
}

TEST_F(History, TheRetentionStaysWithTheFile) {
  reopen(30 * kDay);
  record_hours(0, 10 * 24);
  reopen();
  record_hours(10 * 24, 1);
  EXPECT_EQ(recorder_->retention(), 30 * kDay);
  EXPECT_EQ(samples_kept(), 241);
  reopen(kDay);
  EXPECT_EQ(samples_kept(), 25);
}

TEST_F(History, AClockSetForwardDropsAnHourForEachHourRecorded) {
  reopen(kDay);
  record_hours(0, 24);
  for (int start = 0; start < 5; ++start) {
    reopen();
    record(400 * kDay + 20 + start, "app", 1);
  }
  EXPECT_EQ(samples_kept(), 24 + 5);
  EXPECT_EQ(read(0, 60).step, 1);
  record_hours(400 * 24 + 1, 2);
  EXPECT_EQ(samples_kept(), 22 + 5 + 2);
}

TEST_F(History, FiltersCombineAtEveryLevel) {
  for (int second = 0; second < 4500; second += 30) {
    record({.time = kMidnight + second,
            .sessions = {{{"a", "ann", "h1", "web", "db", "job=x\nteam=red", "CPU"}, 1},
                         {{"a", "ann", "h2", "web", "db", "team=red", "IO:Read"}, 2},
                         {{"b", "bob", "h2", "web", "db", "job=x", "CPU"}, 4}}});
  }
  using enum Dimension;
  for (const std::int64_t span : {4500, 12'000, 120'000, 700'000}) {
    const auto load = [&](std::vector<Filter> filters) {
      return read(0, span, {.filters = std::move(filters)}).load;
    };
    EXPECT_DOUBLE_EQ(load({{User, "ann"}}), 3);
    EXPECT_DOUBLE_EQ(load({{User, "ann"}, {Host, "h2"}}), 2);
    EXPECT_DOUBLE_EQ(load({{User, "ann"}, {User, "bob"}, {Wait, "CPU"}}), 5);
    EXPECT_DOUBLE_EQ(load({{Tag, "job=x"}}), 5);
    EXPECT_DOUBLE_EQ(load({{Tag, "job=x"}, {Tag, "team=red"}}), 1);
    EXPECT_DOUBLE_EQ(load({{Sql, "never run"}}), 0);
    EXPECT_DOUBLE_EQ(read(0, span).top[Tag].at(1).load, 3);
  }
}

TEST_F(History, TooManyCombinationsAreEstimatedAndTotalsStayExact) {
  std::mt19937 random(1);
  const auto any = [&](int count) { return std::to_string(random() % count); };
  double wanted = 0;
  for (int second = 0; second < 200; ++second) {
    Sample sample{.time = kMidnight + second};
    for (int i = 0; i < 100; ++i) {
      sample.sessions.push_back(
          {{"table t" + any(300), any(4), any(200), any(2), "db", "", "CPU"}});
      const auto& names = sample.sessions.back().names;
      wanted += names[Dimension::User] == "1" && names[Dimension::Application] == "0" ? 0.005 : 0;
    }
    record(std::move(sample));
  }
  const OverviewRequest filtered{
      .filters = {{Dimension::User, "1"}, {Dimension::Application, "0"}}};
  EXPECT_FALSE(read(0, 200, filtered).estimated);
  EXPECT_NEAR(read(0, 200, filtered).load, wanted, 1e-6);
  EXPECT_TRUE(read(0, 12'000, filtered).estimated);
  EXPECT_NEAR(read(0, 12'000, filtered).load, wanted, 0.05 * wanted);
  EXPECT_DOUBLE_EQ(read(0, 12'000).top[Dimension::Host].at(0).load,
                   read(0, 200).top[Dimension::Host].at(0).load);
}

TEST_F(History, AComparisonRanksByChangeAndKeepsWhatVanished) {
  record({.time = kMidnight + 10,
          .sessions = {{{"", "steady", "", "", "", "", "CPU"}, 9},
                       {{"", "gone", "", "", "", "", "CPU"}, 3}}});
  record({.time = kMidnight + 70,
          .sessions = {{{"", "steady", "", "", "", "", "CPU"}, 9},
                       {{"", "new", "", "", "", "", "CPU"}, 2}}});
  const Overview view = read(60, 120, {.compare = true});
  const auto& users = view.top[Dimension::User];
  EXPECT_EQ(view.load_before, 12);
  EXPECT_EQ(std::tuple(users.at(0).name, users[0].load, *users[0].load_before),
            std::tuple("gone", 0, 3));
  EXPECT_EQ(users.at(1).name, "new");
  EXPECT_EQ(read(0, 60, {.compare = true}).load_before, std::nullopt);
}

TEST_F(History, WorkIsPlacedInTheSecondsThatItsReadingCovers) {
  for (int second = 0; second <= 20; ++second) {
    Sample sample{.time = kMidnight + second};
    sample.sessions.push_back({{"select ?", "", "", "", "", "", "CPU"}, 1, 42});
    if (second % 10 == 0) sample.measure(metric::kStatementReadings, 1);
    if (second == 10) sample.statements.push_back({42, {48}, 4, 4});
    if (second == 20) sample.statements.push_back({42, {120}, 10, 10});
    record(std::move(sample));
  }
  for (const auto& [from, to] : {std::pair(6, 20), std::pair(8, 13), std::pair(15, 30)}) {
    const Overview view = read(from, to);
    EXPECT_DOUBLE_EQ(view.top[Dimension::Sql].at(0).work->calls / view.counted_seconds, 12) << from;
  }
}

TEST_F(History, PercentilesAddUpOverPeriodsPoolersAndSpellings) {
  const auto pass = [&](std::int64_t second, const std::string& text, std::int64_t calls,
                        double us) {
    Sample sample{.time = kMidnight + second};
    sample.traffic = {10,
                      {{text, {calls, 1, 7, {{Traffic::bucket_of(us), calls}}, {{"40001", 1}}}}}};
    record(std::move(sample));
  };
  const auto traffic = [&](std::int64_t span, const std::string& text = "select ?") {
    return read(0, span, {.filters = {{Dimension::Sql, text}}}).statement->traffic;
  };
  record(0, "app", 1);
  pass(10, "SELECT ?", 90, 1024);
  pass(10, "select ?", 8, 4096);
  pass(700, "Select ?", 2, 65536);
  pass(700, "select ?, ?", 500, 32);
  for (const std::int64_t span : {800, 12'000, 700'000}) {
    const Traffic total = traffic(span)->total;
    EXPECT_EQ(total.percentile_ms(0.5), 1.024);
    EXPECT_EQ(total.percentile_ms(0.95), 4.096);
    EXPECT_EQ(total.percentile_ms(0.99), 65.536);
    EXPECT_EQ(std::pair(total.wait_us, total.error_codes.at("40001")), std::pair(21L, 3L));
  }
  EXPECT_EQ(traffic(100)->total.calls, 98);
  EXPECT_DOUBLE_EQ(traffic(100)->errors[3], 0.2);
  EXPECT_FALSE(traffic(100, "select ?, ?"));

  record({.time = kMidnight + 701, .sessions = {{{"select ?,…"}}}});
  EXPECT_EQ(traffic(800, "select ?,…")->total.calls, 500);

  record_hours(1, 30);
  EXPECT_TRUE(traffic(100)->coarse);
  EXPECT_EQ(traffic(100)->total.calls, 98);
}

TEST_F(History, SeveralPoolersAddUp) {
  for (const int second : {0, 0, 1, 1}) {
    Sample sample{.time = kMidnight + second};
    sample.sessions.push_back({{"", "", "", "", "", "", std::string(kPoolerWait)}, 3});
    sample.measure(metric::kPoolerSamples, 1);
    sample.measure(metric::kPoolerWaiting, 3);
    ASSERT_TRUE(recorder_->record(sample));
  }
  EXPECT_DOUBLE_EQ(read(0, 10).load, 6);
  EXPECT_DOUBLE_EQ(read(0, 10).total(metric::kPoolerWaiting).mean(), 6);
}

TEST_F(History, TheWorstBlockingOfEachMinuteOutlastsItsSeconds) {
  for (const int victims : {1, 3, 2}) {
    const std::int64_t time = kMidnight + 10 - victims;
    record({.time = time, .blocking = {{{.seen = time, .pid = 7, .victims = victims}}}});
  }
  EXPECT_EQ(read(0, 60, {.at = kMidnight + 8}).blocking.at(0).victims, 2);
  EXPECT_TRUE(read(0, 60, {.at = kMidnight + 30}).blocking.empty());
  record_hours(24, 26);
  EXPECT_EQ(read(0, 60, {.at = kMidnight + 30}).blocking.at(0).victims, 3);
  EXPECT_EQ(read(0, 700'000).worst_moments.at(0), kMidnight + 7);
}

TEST_F(History, WhatDoesNotFitTheChartIsSummed) {
  for (int user = 1; user <= 12; ++user) record(0, std::to_string(user), user);
  const Overview view = read(0, 10);
  EXPECT_EQ(view.series.back().name, std::nullopt);
  EXPECT_DOUBLE_EQ(view.series.back().values[0], (1 + 2 + 3) / 12.0);
}

// Stored histories depend on these bytes.
TEST(Frame, TheFirstFormatStillReadsAndDamageIsNoticed) {
  using namespace std::string_view_literals;
  constexpr auto kStored = "\x01\x05\x06\xAC\x02\0\0\0\0\x01\x07\x01\x40\x01\x2A\x03\x04\x40"sv;
  Frame frame;
  ASSERT_TRUE(decode_frame(kStored, 1, LoadDetail::All, frame));
  const std::string again = encode_frame(frame);
  for (const auto& [bytes, format] :
       {std::pair(kStored, 1), std::pair(std::string_view(again), 2)}) {
    ASSERT_TRUE(decode_frame(bytes, format, LoadDetail::All, frame));
    EXPECT_EQ(frame.totals[0].at(0).count, 300);
    EXPECT_EQ(frame.metrics.at(0).second.highest, 2);
    EXPECT_EQ(frame.statements.at(0).query_id, 42);
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_FALSE(decode_frame(bytes.substr(0, size), format, LoadDetail::All, frame));
    }
  }
}

}  // namespace
}  // namespace cistern::insights
