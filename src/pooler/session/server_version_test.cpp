#include "pooler/session/server_version.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

TEST(ServerVersion, IsItsLeadingNumber) {
  EXPECT_EQ(major_version("9.6.24"), 9);
  EXPECT_EQ(major_version("18beta1"), 18);
  EXPECT_EQ(major_version("15.4 (Debian 15.4-1.pgdg120+1)"), 15);
  EXPECT_EQ(major_version("100.1"), 100);
}

TEST(ServerVersion, IsZeroWithoutOne) {
  for (const char* text : {"", "v15", "99999999999999999999"}) EXPECT_EQ(major_version(text), 0);
}

}  // namespace
}  // namespace cistern
