#include "pooler/sql/interpreters.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

TEST(Interpreters, PythonKeepsWhatGoesIntoItsDictionariesAndGlobals) {
  for (const char* source :
       {"GD['who'] = who", "return SD.get('who')", "GD.update(who=who)", "kept = SD",
        "global who\nwho = args[0]", "SD['p'] = plpy.prepare('select 1')\nSD['who'] = who"}) {
    EXPECT_TRUE(keeps_variables("plpython3u", source)) << source;
  }
}

TEST(Interpreters, PlansAndMereWordsAreNoState) {
  for (const char* source :
       {"if 'p' in SD:\n  plan = SD['p']\nelse:\n  plan = plpy.prepare('table t')\n  SD['p'] = "
        "plan",
        "# global state, as in GD[...]\nreturn USD['x']", "return 'SD' if global_id else 'HD'"}) {
    EXPECT_FALSE(keeps_variables("plpython3u", source)) << source;
  }
  EXPECT_FALSE(keeps_variables("plperl", "my $state = 'our town'; return $state"));
  EXPECT_FALSE(keeps_variables("plperl", "spi_prepare('select $1::int, $$a$$::text')"));
  EXPECT_FALSE(keeps_variables("plv8", "var rows = plv8.execute('select 1 = 1'); return rows"));
}

TEST(Interpreters, OtherLanguagesHaveVariablesOfTheirOwn) {
  EXPECT_TRUE(keeps_variables("plperl", "$_SHARED{who} = $_[0]"));
  EXPECT_TRUE(keeps_variables("plperlu", "use strict; our $who = $_[0]"));
  EXPECT_TRUE(keeps_variables("plperl", "$main::who = $_[0]"));
  EXPECT_TRUE(keeps_variables("plperl", "push @::who, $_[0]"));
  EXPECT_TRUE(keeps_variables("pltcl", "set GD(who) $1"));
  EXPECT_TRUE(keeps_variables("pltcl", "global who\nset who $1"));
  EXPECT_TRUE(keeps_variables("plv8", "plv8.who = who"));
  EXPECT_TRUE(keeps_variables("plv8", "globalThis['who'] = who"));
}

}  // namespace
}  // namespace cistern
