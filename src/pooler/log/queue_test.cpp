#include "pooler/log/queue.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <latch>
#include <vector>

namespace cistern {
namespace {

using namespace std::chrono_literals;

struct RecordedOutput {
  std::string text;
  std::size_t dropped = 0;
  int writes = 0;

  LogQueue::Write write() {
    return [this](std::string_view lines, std::size_t lost) {
      text += lines;
      dropped += lost;
      ++writes;
    };
  }
};

// Blocks in its first write until told to go on.
struct StuckOutput : RecordedOutput {
  std::latch entered{1};
  std::latch resume{1};

  LogQueue::Write stuck_write() {
    return [this, record = write()](std::string_view lines, std::size_t lost) {
      if (writes == 0) entered.count_down();
      resume.wait();
      record(lines, lost);
    };
  }
};

TEST(LogQueue, WritesInTheCallerUntilStarted) {
  RecordedOutput output;
  LogQueue queue(output.write(), {});
  queue.push("a\n");
  EXPECT_EQ(output.text, "a\n");
}

TEST(LogQueue, GathersLinesAfterAWriteUntilSomeoneWaits) {
  RecordedOutput output;
  std::string seen;
  {
    LogQueue queue(output.write(), {.gather = 1h, .patience = 1h});
    queue.start();
    queue.push("a\n");
    queue.flush();
    queue.push("b\n");
    queue.push("c\n");
    std::latch done(1);
    queue.after_written([&] {
      seen = output.text;
      done.count_down();
    });
    done.wait();
  }
  EXPECT_EQ(seen, "a\nb\nc\n");
  EXPECT_EQ(output.writes, 2);
}

TEST(LogQueue, WritesAFirstLineAtOnceWithNobodyWaiting) {
  std::latch written(1);
  LogQueue queue(
      [&](std::string_view lines, std::size_t) {
        EXPECT_EQ(lines, "a\n");
        written.count_down();
      },
      {.gather = 1h});
  queue.start();
  queue.push("a\n");
  written.wait();
}

TEST(LogQueue, LosesNothingFromManyThreads) {
  RecordedOutput output;
  {
    LogQueue queue(output.write(), {});
    queue.start();
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 1; i <= 2000; ++i) {
          queue.push("line\n");
          if (i % 500 == 0) queue.flush();
        }
      });
    }
  }
  EXPECT_EQ(std::ranges::count(output.text, '\n'), 8000);
}

TEST(LogQueue, CountsWhatItDropsAndHoldsNobodyMeanwhile) {
  StuckOutput output;
  {
    LogQueue queue(output.stuck_write(), {.bytes = 4, .patience = 1h});
    queue.start();
    queue.push("a\n");
    output.entered.wait();
    for (const char* line : {"b\n", "c\n", "d\n", "e\n"}) queue.push(line);
    bool ran = false;
    queue.after_written([&] { ran = true; });
    EXPECT_TRUE(ran);
    output.resume.count_down();
  }
  EXPECT_EQ(output.text, "a\nb\nc\n");
  EXPECT_EQ(output.dropped, 2U);
}

TEST(LogQueue, ReleasesWaitersWhenTheOutputStalls) {
  StuckOutput output;
  LogQueue queue(output.stuck_write(), {.patience = 10ms});
  queue.start();
  queue.push("a\n");
  output.entered.wait();
  queue.flush();
  bool ran = false;
  queue.after_written([&] { ran = true; });
  EXPECT_TRUE(ran);
  output.resume.count_down();
}

}  // namespace
}  // namespace cistern
