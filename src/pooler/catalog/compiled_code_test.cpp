#include "pooler/catalog/compiled_code.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

TEST(CompiledCode, FindsTheTypesThatSearchPathResolves) {
  constexpr std::string_view kBody =
      "DECLARE r Acct%ROWTYPE; -- a comment\n v CONSTANT bill.amount%type := 1; s \"State\"[];"
      " own app.fixed; label text; BEGIN UPDATE other SET n = 1; DECLARE i kind; BEGIN END; END";
  for (const char* name : {"acct", "bill.amount", "State", "kind"})
    EXPECT_TRUE(declares_type(kBody, {name})) << name;
  for (const char* name : {"bill", "app", "fixed", "app.fixed", "label", "other", "update"})
    EXPECT_FALSE(declares_type(kBody, {name})) << name;
}

TEST(CompiledCode, FindsConstantsThatMeanThePresent) {
  EXPECT_TRUE(has_time_constant("BEGIN RETURN 'Today'::date; END"));
  EXPECT_FALSE(has_time_constant("BEGIN RETURN now(); RAISE 'not now'; END -- 'now'"));
}

}  // namespace
}  // namespace cistern
