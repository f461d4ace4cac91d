// Usage: insights-fill-history FILE
//
// Records a week of a server with 100 active sessions, spread over 2,000 statements, 20 waits and
// 200 hosts, with a pooler that counts 500 of them. To save time, all but the last day is recorded
// a minute at a time, which rolls up to the same frames.

#include <cmath>
#include <cstdio>
#include <ctime>
#include <numbers>
#include <random>

#include "insights/history/recorder.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kWeek = 7 * 86400;
constexpr std::int64_t kRecordedBySecond = 86400;

class Workload {
 public:
  Sample sample(std::int64_t time, int seconds) {
    Sample sample{.time = time};
    const double sessions =
        100 + 40 * std::sin(static_cast<double>(time) * 2 * std::numbers::pi / 86400);
    for (int i = 0; i < static_cast<int>(sessions * seconds); ++i)
      sample.sessions.push_back(session());
    for (int second = 0; second < seconds; ++second) {
      sample.measure(metric::kSamples, 1);
      sample.measure(metric::kCpus, 64);
      sample.measure(metric::kCommits, sessions * 90);
      sample.measure(metric::kSessions, 0.2);
      sample.measure(metric::kBackends, sessions * 3);
    }
    for (int statement = 0; statement < 500 && time % 10 == 0; ++statement) {
      sample.statements.push_back({query_id(statement), {90, 90, 45.5, 900, 20, 5, 0}, 10, 10});
      sample.traffic.statements[text(statement)] = traffic(statement, std::max(seconds, 10));
    }
    sample.traffic.seconds = 10;
    return sample;
  }

 private:
  // As long as the server's, which are hashes.
  static std::int64_t query_id(int statement) {
    return static_cast<std::int64_t>((statement + 1U) * 0x9E3779B97F4A7C15);
  }

  static std::string text(int statement) {
    return "SELECT id, total FROM orders_" + std::to_string(statement) + " WHERE id = ?";
  }

  // Its latencies span a factor of eight.
  static Traffic traffic(int statement, std::int64_t seconds) {
    Traffic traffic{.calls = 12 * seconds, .wait_us = 900 * seconds};
    for (int i = 0; i < 12; ++i) traffic.latencies[24 + statement % 30 + i] = seconds;
    return traffic;
  }

  // Low numbers are the likelier, as a few statements and waits are on a real server.
  int skewed(int count) { return static_cast<int>(std::pow(count + 1, uniform_(random_))) - 1; }

  ActiveSessions session() {
    static constexpr const char* kWaits[] = {"CPU",
                                             "IO:DataFileRead",
                                             "Lock:transactionid",
                                             "LWLock:WALWrite",
                                             "IO:WALSync",
                                             "Client:ClientRead",
                                             "Lock:tuple",
                                             "LWLock:BufferContent",
                                             "IO:DataFileWrite",
                                             "IPC:BufferIO",
                                             "LWLock:LockManager",
                                             "Lock:relation",
                                             "IO:BufFileRead",
                                             "IO:BufFileWrite",
                                             "IO:WALWrite",
                                             "Client:ClientWrite",
                                             "LWLock:ProcArray",
                                             "IPC:SyncRep",
                                             "Lock:extend",
                                             "Timeout:VacuumDelay"};
    const int statement = skewed(2000);
    return {
        .names = {text(statement), "user_" + std::to_string(skewed(20)),
                  "10.0.0." + std::to_string(random_() % 200),
                  "service_" + std::to_string(skewed(30)), "db_" + std::to_string(skewed(5)),
                  "route=/" + std::to_string(statement % 50), kWaits[skewed(std::size(kWaits))]},
        .query_id = query_id(statement)};
  }

  std::mt19937 random_{1};
  std::uniform_real_distribution<double> uniform_;
};

Result<> fill(const std::string& path) {
  const auto recorder = Recorder::open(path, "", kWeek);
  if (!recorder) return failure(recorder.error());
  const std::int64_t end = std::time(nullptr) / 60 * 60;
  Workload workload;
  for (std::int64_t time = end - kWeek; time < end;) {
    const int seconds = time < end - kRecordedBySecond ? 60 : 1;
    if (auto recorded = (*recorder)->record(workload.sample(time, seconds)); !recorded)
      return recorded;
    time += seconds;
  }
  return {};
}

}  // namespace
}  // namespace cistern::insights

int main(int argc, char** argv) try {
  const auto filled =
      argc == 2 ? cistern::insights::fill(argv[1]) : cistern::insights::failure("name one file");
  if (!filled) std::fprintf(stderr, "insights-fill-history: %s\n", filled.error().c_str());
  return filled ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "insights-fill-history: %s\n", error.what());
  return 1;
}
