#include "insights/logs/parser.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

#include "insights/logs/follower.h"

// Each format is tested through the program, in tests/insights. These tests cover what a file
// cannot control: how its bytes arrive.
namespace cistern::insights {
namespace {

using testing::ElementsAre;

constexpr std::int64_t kWritten = 1'772'445'600;

constexpr std::string_view kMixedLog =
    "2026-03-02 10:00:00.000 UTC [1] LOG:  connection authorized: user=stderr database=d\r\n"
    "2026-03-02 10:00:00.000 UTC,\"u\",\"d\",2,\"h:1\",a.b,1,,,,0,LOG,00000,\"statement: '\n"
    "2026-03-02 10:00:00.000 UTC [1] LOG:  connection authorized: user=forged database=d\n"
    "'\",,,,,,,,,\n"
    "2026-03-02 10:00:00.000 UTC,\"u\",\"d\",2,\"h:1\",a.b,1,,,,0,LOG,00000,"
    "\"connection authorized: user=c\"\"s\nv database=d\",,,,,,,,,\n"
    R"({"pid":3,"error_severity":"LOG","message":"connection authorized: user=json database=d"})"
    "\nMar  2 10:00:00 db postgres[4]: [5-1] LOG:  connection authorized: user=syslog database=d\n"
    "2026-03-02 10:00:00.000 UTC [5] LOG C-0x1: d/u@[::1]:1 login attempt: db=d user=pooler tls=no";

std::vector<std::string> users_in(std::string_view log, std::size_t piece,
                                  const PrefixPattern* prefix = nullptr) {
  std::vector<std::string> users;
  LogParser parser([&](const Event& event) { users.emplace_back(event.user); }, prefix, kWritten);
  for (std::size_t at = 0; at < log.size(); at += piece) {
    // A copy of the exact size lets AddressSanitizer see a read past either end.
    const std::string_view part = log.substr(at, piece);
    const std::vector<char> copy(part.begin(), part.end());
    parser.feed({copy.data(), copy.size()});
  }
  parser.finish();
  return users;
}

TEST(LogParser, PiecesOfAnySizeGiveTheSameEvents) {
  for (std::size_t piece = 1; piece <= kMixedLog.size(); piece += 1 + piece / 8) {
    EXPECT_THAT(users_in(kMixedLog, piece),
                ElementsAre("stderr", "c\"s\nv", "json", "syslog", "pooler"));
  }
}

TEST(LogParser, ADocumentMayBeCutAnywhere) {
  constexpr std::string_view kDocument =
      R"([{"x": "}\"{", "y": {}, "textPayload": "LOG:  connection authorized: user=a database=d"}])";
  for (const std::size_t piece : {1, 7, 1000}) {
    EXPECT_THAT(users_in(kDocument, piece), ElementsAre("a"));
  }
}

TEST(LogParser, DamageNeverMultipliesEvents) {
  constexpr std::string_view kBytes = "\"\n\t ,:[]{}@/-.09\xFF";
  const auto prefix = PrefixPattern::compile("%m [%p] %q%-9u%a%d");
  std::mt19937 random(1);
  for (int round = 0; round < 4000; ++round) {
    std::string log(kMixedLog);
    for (int edit = 0; edit < 4; ++edit) {
      log.replace(random() % log.size(), random() % 40, random() % 2,
                  kBytes[random() % kBytes.size()]);
    }
    EXPECT_LE(users_in(log, log.size(), round % 4 == 0 ? &*prefix : nullptr).size(), 6U) << log;
  }
}

TEST(TimestampReader, TheRepeatedHourOfALocalClockIsPlacedTwice) {
  setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
  TimestampReader clock(kWritten);
  std::vector<int> offsets;
  for (std::string_view text : {"2025-10-26 01:59:00", "2025-10-26 02:30:00", "2025-10-26 02:00:00",
                                "2025-10-26 02:30:00", "2025-10-26 03:00:00"}) {
    offsets.push_back(clock.take_calendar(text)->offset / 3600);
  }
  unsetenv("TZ");
  EXPECT_THAT(offsets, ElementsAre(2, 2, 1, 1, 1));
}

TEST(LogFollower, FollowsRenamingTruncationAndNewFiles) {
  const std::filesystem::path folder = testing::TempDir() + "follower-" + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  const auto log_in = [&](const char* file, const char* user,
                          std::ios::openmode mode = std::ios::app) {
    std::ofstream(folder / file, mode)
        << "LOG:  connection authorized: user=" << user << " database=d\n";
  };
  std::vector<std::string> users;
  LogFollower follower(folder, nullptr,
                       [&](const Event& event) { users.emplace_back(event.user); });

  log_in("a.log", "past");
  ASSERT_TRUE(follower.poll());
  log_in("a.log", "appended");
  std::filesystem::rename(folder / "a.log", folder / "a.log.1");
  log_in("a.log", "after-renaming");
  ASSERT_TRUE(follower.poll());
  log_in("a.log", "cut", std::ios::trunc);
  ASSERT_TRUE(follower.poll());
  log_in("b.log", "newer");
  ASSERT_TRUE(follower.poll());
  ASSERT_TRUE(follower.poll());
  EXPECT_THAT(users, ElementsAre("appended", "after-renaming", "cut", "newer"));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace cistern::insights
