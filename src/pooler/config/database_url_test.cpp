#include "pooler/config/database_url.h"

#include <gmock/gmock.h>

namespace cistern {
namespace {

std::string options_in(std::string_view url) {
  return DatabaseUrl::parse(url).value().entry_options();
}

TEST(DatabaseUrl, DecodesNamesAndThePassword) {
  const auto url = DatabaseUrl::parse(" \"postgresql+psycopg://a%20b:p%2F:?#@w@db/my%20shop\"\n");
  EXPECT_EQ(url.value().user, "a b");
  EXPECT_EQ(url->password, "p/:?#@w");
  EXPECT_EQ(url->entry_name(), "my shop");
  EXPECT_EQ(DatabaseUrl::parse("postgres://db?user=a&password=b").value().password, "b");
  EXPECT_EQ(DatabaseUrl::parse("postgres://db/").value().entry_name(), "*");
}

TEST(DatabaseUrl, ReadsHostsAsLibpqDoes) {
  EXPECT_EQ(options_in("postgres://db"), "host=db port=5432");
  EXPECT_EQ(options_in("postgres://[::1]:5,b/x"),
            "host=::1,b load_balance_hosts=disable port=5,5432");
  EXPECT_EQ(options_in("postgres://a,b?load_balance_hosts=random"),
            "host=a,b load_balance_hosts=round-robin port=5432");
  EXPECT_EQ(options_in("postgres://%2Frun%2Fmy%20pg/x"), "host='/run/my pg' port=5432");
  EXPECT_EQ(options_in("postgres:///x?host=/run&pool_size=3"), "host=/run pool_size=3");
}

TEST(DatabaseUrl, AnAuthorityMakesTlsVerified) {
  const auto mode = [](const std::string& query) {
    return DatabaseUrl::parse("postgres://db?" + query).value().settings.at("server_tls_sslmode");
  };
  EXPECT_EQ(mode("sslmode=require"), "require");
  EXPECT_EQ(mode("sslmode=require&sslrootcert=ca.crt"), "verify-ca");
  EXPECT_EQ(mode("sslrootcert=system"), "verify-full");
}

TEST(DatabaseUrl, AnErrorNeverQuotesThePassword) {
  for (const char* url :
       {"a:sesame@db", "mysql://a:sesame@db", "postgres://a:sesame/x@db",
        "postgres://a:1/sesame@db", "postgres://a:sesame%@db", "postgres://a:sesame%0A@db",
        "postgres://a:sesame@[::1", "postgres://a:sesame@db:99999",
        "postgres://a:sesame@db?schema=x", "postgres://db?password=a&sesame",
        "postgres://a:sesame@db%", "postgres://a:1/b?sesame=c@db"}) {
    const auto parsed = DatabaseUrl::parse(url);
    ASSERT_FALSE(parsed) << url;
    EXPECT_FALSE(parsed.error().contains("sesame")) << parsed.error();
  }
}

TEST(DatabaseUrl, AListKeepsEachUrlsHostsTogether) {
  EXPECT_THAT(split_urls("postgres://a,b/x,postgres://c/y, postgres://d\n"),
              testing::ElementsAre("postgres://a,b/x", "postgres://c/y", "postgres://d"));
}

}  // namespace
}  // namespace cistern
