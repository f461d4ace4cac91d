#include <cinttypes>

#include "pooler/config/text.h"
#include "pooler/simulator/simulator.h"

int main(int argc, char** argv) {
  using namespace cistern::simulator;
  const auto seed = [&](int index) {
    return argc == 2 || argc == 3 ? cistern::text::whole_number<std::uint64_t>(argv[index])
                                  : std::nullopt;
  };
  const auto from = seed(1);
  const auto to = seed(argc - 1);
  if (!from || !to || *to < *from) {
    std::fputs(
        "Usage: cistern-simulator SEED         replays one seed, and prints all that happens\n"
        "       cistern-simulator FIRST LAST   runs those seeds, and prints the ones that fail\n",
        stderr);
    return 2;
  }
  const std::uint64_t first = *from;
  const std::uint64_t last = *to;
  Outcome total;
  std::uint64_t failures = 0;
  for (std::uint64_t i = 0; i <= last - first; ++i) {
    const Outcome outcome = simulate(first + i, argc == 2 ? stdout : nullptr);
    for (std::size_t n = 0; n < total.counts.size(); ++n) total.counts[n] += outcome.counts[n];
    if (outcome.violation.empty()) continue;
    ++failures;
    std::printf("seed %" PRIu64 ": %s\n", first + i, outcome.violation.c_str());
  }
  for (std::size_t n = 0; n < total.counts.size(); ++n) {
    std::printf("%12" PRIu64 " %s\n", total.counts[n], std::string(kCountNames[n]).c_str());
  }
  std::printf("%" PRIu64 " of %" PRIu64 " seeds failed\n", failures, last - first + 1);
  return failures == 0 ? 0 : 1;
}
