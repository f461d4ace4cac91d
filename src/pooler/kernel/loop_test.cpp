#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <deque>
#include <thread>

#include "pooler/kernel/kernel_loop.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;

struct Recorder final : Stream {
  using Stream::Stream;
  void on_data(std::string_view bytes) override { received += bytes; }
  void on_closed(int /*error*/) override { closed = true; }
  void on_drained() override { drained = true; }
  void on_detached() override { detached = true; }

  void send(std::string_view bytes) {
    out().append(bytes);
    flush();
  }

  std::string received;
  bool closed = false;
  bool drained = false;
  bool detached = false;
};

class LoopTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    auto made = GetParam() == "io_uring" ? KernelLoop::make_io_uring(0) : KernelLoop::make_epoll(0);
    if (!made) GTEST_SKIP() << GetParam() << " is not available: " << made.error();
    loop = std::move(*made);
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    chatty = std::make_unique<Recorder>(Fd(ends[0]), Stream::Pace::Chatty);
    bulk = std::make_unique<Recorder>(Fd(ends[1]), Stream::Pace::Bulk);
    chatty->attach(*loop);
    bulk->attach(*loop);
  }

  bool run_until(const std::function<bool()>& done) {
    const Time limit = Clock::now() + 60s;
    while (!done() && Clock::now() < limit) loop->run_once(Clock::now() + 10ms);
    return done();
  }

  static std::string pattern(std::size_t size) {
    std::string bytes(size, '\0');
    for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(i % 251);
    return bytes;
  }

  std::unique_ptr<Recorder> chatty;
  std::unique_ptr<Recorder> bulk;
  std::deque<Recorder> crowd;
  std::unique_ptr<KernelLoop> loop;
};

TEST_P(LoopTest, CarriesMoreThanTheSocketAndTheBufferRingsHold) {
  const std::string bytes = pattern(6 << 20);
  chatty->send(bytes);
  bulk->send(bytes);
  ASSERT_TRUE(run_until(
      [&] { return chatty->received.size() + bulk->received.size() == 2 * bytes.size(); }));
  EXPECT_TRUE(chatty->received == bytes);
  EXPECT_TRUE(bulk->received == bytes);
  EXPECT_TRUE(run_until([&] { return chatty->drained && bulk->drained; }));
}

TEST_P(LoopTest, ChangesOfPaceKeepTheBytesInOrder) {
  std::string sent;
  for (int i = 0; i < 600; ++i) {
    const std::string piece = std::to_string(i) + pattern(i * 17 % 5000);
    sent += piece;
    chatty->send(piece);
    bulk->set_pace(i % 7 < 4 ? Stream::Pace::Chatty : Stream::Pace::Bulk);
    loop->run_once(Clock::now() - 1s);
  }
  EXPECT_TRUE(run_until([&] { return bulk->received == sent; }));
  bulk->set_pace(Stream::Pace::Chatty);
  chatty->send("last");
  EXPECT_TRUE(run_until([&] { return bulk->received == sent + "last"; }));
  bulk->detach();
  EXPECT_TRUE(run_until([&] { return bulk->detached; }));
}

TEST_P(LoopTest, SmallSendsToAFullSocketArriveInOrder) {
  chatty->set_reading(false);
  std::string sent;
  for (int i = 0; i < 3000; ++i) {
    const std::string piece = std::to_string(i) + pattern(500);
    sent += piece;
    bulk->send(piece);
    loop->run_once(Clock::now() - 1s);
  }
  EXPECT_TRUE(bulk->congested());
  chatty->set_reading(true);
  EXPECT_TRUE(run_until([&] { return chatty->received == sent; }));
}

// On io_uring this fills the submission queue, empties both buffer rings and overflows the
// completion queue, each of which ends multishot requests.
TEST_P(LoopTest, ABurstOnThousandsOfStreamsLosesNothing) {
  constexpr std::size_t kPairs = 2500;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur < 3 * kPairs) {
    GTEST_SKIP() << "too few descriptors";
  }
  for (std::size_t i = 0; i < kPairs; ++i) {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    crowd.emplace_back(Fd(ends[0]), Stream::Pace::Chatty).attach(*loop);
    crowd.emplace_back(Fd(ends[1]), Stream::Pace::Bulk).attach(*loop);
  }
  loop->run_once(Clock::now());
  const auto message = [](std::size_t sender) { return std::to_string(sender) + pattern(3000); };
  for (std::size_t i = 0; i < crowd.size(); ++i) crowd[i].send(message(i));
  std::size_t whole = 0;
  EXPECT_TRUE(run_until([&] {
    while (whole < crowd.size() && crowd[whole].received == message(whole ^ 1)) ++whole;
    return whole == crowd.size();
  }));
}

TEST_P(LoopTest, ADetachedStreamMissesNothing) {
  bulk->detach();
  ASSERT_TRUE(run_until([&] { return bulk->detached; }));
  bulk->attach(*loop);
  chatty->send("hello");
  EXPECT_TRUE(run_until([&] { return bulk->received == "hello"; }));
}

TEST_P(LoopTest, LastWordsComeBeforeTheEnd) {
  bulk->send("goodbye");
  bulk->detach();
  ASSERT_TRUE(run_until([&] { return bulk->detached; }));
  bulk.reset();
  ASSERT_TRUE(run_until([&] { return chatty->closed; }));
  EXPECT_EQ(chatty->received, "goodbye");
}

TEST_P(LoopTest, AbandoningDoesNotWaitForAReader) {
  chatty->set_reading(false);
  bulk->send(pattern(4 << 20));
  for (int i = 0; i < 3; ++i) loop->run_once(Clock::now());
  bulk->abandon();
  EXPECT_TRUE(run_until([&] { return bulk->detached; }));
}

TEST_P(LoopTest, RunsTasksFromAnotherThreadInOrder) {
  int next = 0;
  const std::jthread poster([&] {
    for (int i = 0; i < 1000; ++i) loop->post([&next, i] { next += next == i ? 1 : 0; });
  });
  EXPECT_TRUE(run_until([&] { return next == 1000; }));
}

INSTANTIATE_TEST_SUITE_P(Backends, LoopTest, testing::Values("io_uring", "epoll"),
                         [](const auto& backend) { return backend.param; });

}  // namespace
}  // namespace cistern
