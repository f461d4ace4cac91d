#include "pooler/base/check.h"

#include <gtest/gtest.h>

#include "pooler/base/lifetime.h"

namespace cistern {
namespace {

TEST(CheckDeathTest, NamesTheConditionAndItsPlace) {
  const int servers = 2;
  CHECK(servers == 2);
  EXPECT_DEATH(CHECK(servers < 2), "check_test.cpp:[0-9]+: check failed: servers < 2");
}

TEST(Lifetime, AGuardedCallbackDoesNothingOnceItsOwnerHasGone) {
  int sum = 0;
  auto lifetime = std::make_unique<Lifetime>();
  auto add = lifetime->guard([&](int number) { sum += number; });
  add(1);
  lifetime.reset();
  add(10);
  EXPECT_EQ(sum, 1);
}

}  // namespace

}  // namespace cistern
