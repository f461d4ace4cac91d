#include "pooler/simulator/read_load.h"

#include <gtest/gtest.h>

namespace cistern::simulator {
namespace {

// The rate under that choice, against the rate without shared pipelines.
double gain(ReadLoad load, Tristate choice) {
  const double alone = load.reads_a_second();
  load.shared_pipelines = choice;
  return load.reads_a_second() / alone;
}

TEST(ReadLoad, SharingLeavesNoCoreIdleWhileReadsWait) {
  for (const int microseconds : {20, 100, 1000}) {
    const ReadLoad load{.clients = 48, .cores = 32, .read_cost = Duration(microseconds)};
    EXPECT_GT(gain(load, Tristate::Auto), 0.95) << microseconds;
  }
}

TEST(ReadLoad, SharingRegardlessDoes) {
  EXPECT_LT(gain({.clients = 48, .cores = 32, .read_cost = Duration(1000)}, Tristate::On), 0.8);
}

TEST(ReadLoad, OnACrowdedServerSharingSavesItsWakeUps) {
  EXPECT_GT(gain({.clients = 48, .cores = 2, .read_cost = Duration(20)}, Tristate::Auto), 1.4);
}

}  // namespace
}  // namespace cistern::simulator
