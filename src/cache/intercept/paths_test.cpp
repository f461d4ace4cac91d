#include "cache/intercept/paths.h"

#include <gtest/gtest.h>

namespace cistern::cache {
namespace {

const Layout kLayout("PG_15_202209061");

TEST(PathsTest, SegmentsAndTheirNamesMatchBothWays) {
  const std::initializer_list<std::pair<const char*, Segment>> cases = {
      {"base/5/16384", {{1663, 5, 16384, 0}, 0}},
      {"base/5/16384_fsm", {{1663, 5, 16384, 1}, 0}},
      {"base/5/4294967295_vm.12", {{1663, 5, 4294967295, 2}, 12}},
      {"global/1262_init", {{1664, 0, 1262, 3}, 0}},
      {"pg_tblspc/16400/PG_15_202209061/5/16401.32767", {{16400, 5, 16401, 0}, 32767}},
  };
  for (const auto& [path, segment] : cases) {
    EXPECT_EQ(kLayout.segment_at(path), segment) << path;
    EXPECT_EQ(kLayout.segment_at("./" + std::string(path)), segment) << path;
    EXPECT_STREQ(kLayout.path_of(segment).data(), path);
    EXPECT_FALSE(kLayout.is_temporary(path));
  }
}

TEST(PathsTest, OtherFilesAreLeftAlone) {
  for (const char* path :
       {"", "base", "base/5", "base/5/", "base/5/PG_VERSION", "global/pg_control", "base/5/016384",
        "base/5/1.0", "base/5/1.32768", "base/5/1.bak", "base/5/1_fsm_vm", "base/5/4294967296",
        "/backup/base/5/16384", "pg_tblspc/1/PG_14_1/5/16384", "base/pgsql_tmp", "pg_wal/1"}) {
    EXPECT_FALSE(kLayout.segment_at(path)) << path;
    EXPECT_FALSE(kLayout.is_temporary(path)) << path;
  }
}

TEST(PathsTest, RecognizesTemporaryFiles) {
  for (const char* path :
       {"base/pgsql_tmp/pgsql_tmp12.0", "base/pgsql_tmp/pgsql_tmp12.0.fileset/i1of8.p0.0",
        "base/5/t3_16384_fsm", "pg_tblspc/16400/PG_15_202209061/pgsql_tmp/pgsql_tmp1.1"}) {
    EXPECT_TRUE(kLayout.is_temporary(path)) << path;
    EXPECT_FALSE(kLayout.segment_at(path)) << path;
  }
}

}  // namespace
}  // namespace cistern::cache
