#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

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

  void reopen() {
    recorder_.reset();
    recorder_ = Recorder::open(path_, 7 * kDay).value();
  }

  void record(std::int64_t second, const std::string& user, std::int64_t sessions) {
    Sample sample{.time = kMidnight + second};
    sample.sessions.push_back({"CPU", {"select ?", user, "host", "app", "db"}, sessions, 42});
    sample.statements.push_back({42, 2, 0, 5});
    sample.measure(metric::kSamples, 1);
    ASSERT_TRUE(recorder_->record(sample));
  }

  Overview read(std::int64_t from, std::int64_t to) const {
    return read_overview(path_, {kMidnight + from, kMidnight + to, Dimension::User}).value();
  }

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
    recorder_ = Recorder::open(name, kDay).value();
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
  record(2 * kDay, "later", 1);
  EXPECT_EQ(read(0, 60).step, 60);
  EXPECT_EQ(read(0, 60).series.at(0).name, "early");
  record(8 * kDay, "latest", 1);
  EXPECT_TRUE(read(0, 60).series.empty());
  EXPECT_EQ(read(0, 3 * kDay).series.at(0).name, "later");
  EXPECT_EQ(read_history_start(path_).value(), kMidnight + 2 * kDay);
  EXPECT_EQ(Sqlite::open(path_, false)->number("SELECT count(*) FROM names WHERE text = 'early'"),
            0);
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
  ASSERT_TRUE(frame.decode(kStored));
  EXPECT_EQ(frame.load[0].at(0).count, 300);
  EXPECT_EQ(frame.metrics.at(0).second.highest, 2);
  EXPECT_EQ(frame.statements.at(0).query_id, 42);
  EXPECT_EQ(frame.encode(), kStored);
  for (std::size_t size = 0; size < kStored.size(); ++size) {
    EXPECT_FALSE(frame.decode(kStored.substr(0, size)));
  }
}

}  // namespace
}  // namespace cistern::insights
