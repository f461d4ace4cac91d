#include "pooler/process/cpu_pressure.h"

#include <gtest/gtest.h>

#include <sstream>

namespace cistern {
namespace {

TEST(CpuPressure, CountsOnlyOurCpusSinceTheLastLook) {
  cpu_set_t second;
  CPU_ZERO(&second);
  CPU_SET(1, &second);
  CpuPressure pressure;
  const auto look = [&](const std::string& cpu0, const std::string& cpu1) {
    std::istringstream text("cpu  1 1 1 1 1 1 1 1\ncpu0 " + cpu0 + "\ncpu1 " + cpu1 + "\nintr 5\n");
    return pressure.saturated(text, second);
  };
  EXPECT_FALSE(look("0 0 0 900 0 0 0 0", "0 0 0 900 0 0 0 0"));
  EXPECT_TRUE(look("0 0 0 920 0 0 0 0", "10 0 9 901 0 0 0 0"));
  EXPECT_FALSE(look("20 0 0 920 0 0 0 0", "20 0 9 901 10 0 0 0"));
}

}  // namespace
}  // namespace cistern
