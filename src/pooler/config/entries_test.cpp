#include "pooler/config/entries.h"

#include <gmock/gmock.h>

#include "pooler/config/config.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

DatabaseConfig database_from(std::string_view options) {
  return parse_database("app", options).value();
}

std::vector<std::string> database_errors(std::string_view options) {
  const auto parsed = parse_database("app", options);
  return parsed ? std::vector<std::string>() : parsed.error();
}

TEST(DatabaseEntry, DefaultsToItsOwnNameOnTheLocalSocket) {
  const DatabaseConfig database = database_from("");
  EXPECT_EQ(database.dbname, "app");
  EXPECT_TRUE(database.hosts.empty());
  EXPECT_EQ(database.port_of(0), 5432);
}

TEST(DatabaseEntry, ReadsQuotesBlanksAndComments) {
  const DatabaseConfig database = database_from(
      "Host = db1,::1\tport=5433 password=a;b#c connect_query='set x = ''y''; select 1' "
      "reserve_pool=2 pool_size=-1 POOL_MODE=Statement ; host=old");
  EXPECT_THAT(database.hosts, ElementsAre("db1", "::1"));
  EXPECT_EQ(database.port_of(1), 5433);
  EXPECT_EQ(database.password, "a;b#c");
  EXPECT_EQ(database.connect_query, "set x = 'y'; select 1");
  EXPECT_EQ(database.reserve_pool_size, 2);
  EXPECT_EQ(database.pool_size, std::nullopt);
  EXPECT_EQ(database.pool_mode, PoolMode::Statement);
  EXPECT_EQ(database_from("\"host=a port=1\""), database_from("host=a port=1"));
  EXPECT_EQ(database_from("port=5433; the new one").port_of(0), 5433);
}

TEST(DatabaseEntry, HasOnePortOrOneForEachHost) {
  EXPECT_EQ(database_from("host=a,b port=1,2").port_of(1), 2);
  EXPECT_THAT(database_errors("host=a,b,c port=1,2"), ElementsAre(HasSubstr("2 ports for 3")));
  EXPECT_THAT(database_errors("port=''"), ElementsAre("port: a value is missing"));
}

TEST(DatabaseEntry, ReportsEveryBadOption) {
  EXPECT_THAT(
      database_errors("hots=a port=0 host=a,,b"),
      ElementsAre("unknown option \"hots\"; did you mean host?",
                  HasSubstr("port: expected a whole number from 1"), "host: a value is missing"));
}

TEST(DatabaseEntry, RefusesWhatItMightMisread) {
  EXPECT_THAT(database_errors("user= host=db"), ElementsAre(HasSubstr("user: it has no value")));
  EXPECT_THAT(database_errors("port=1; user=app"), ElementsAre(HasSubstr("separated by blanks")));
  EXPECT_THAT(database_errors("user='app"), ElementsAre(HasSubstr("not closed")));
  EXPECT_FALSE(parse_database("pgbouncer", ""));
}

TEST(DatabaseEntry, ErrorsNeverRepeatAPassword) {
  for (auto options : {"password=one sesame", "password=one sesame=x", "password='sesame",
                       "password='one'sesame'", "postgres://app:sesame@db/app"}) {
    EXPECT_THAT(database_errors(options), ElementsAre(Not(HasSubstr("sesame")))) << options;
  }
}

TEST(DatabaseEntry, OnlyConnectionOptionsMakeAnotherServer) {
  const DatabaseConfig database = database_from("host=a");
  EXPECT_TRUE(database.same_server_as(database_from("host=a port=5432 dbname=app pool_size=3")));
  for (std::string change : {"host=b", "port=1", "dbname=b", "user=b", "password=b", "timezone=UTC",
                             "connect_query=b"}) {
    EXPECT_FALSE(database.same_server_as(database_from("host=a " + change))) << change;
  }
}

TEST(PeerEntry, NeedsAHostAndAValidId) {
  EXPECT_EQ(parse_peer("2", "host=/tmp/b").value(), (PeerConfig{2, "/tmp/b", 6432}));
  EXPECT_FALSE(parse_peer("2", "port=1"));
  EXPECT_FALSE(parse_peer("0", "host=a"));
  EXPECT_FALSE(parse_peer("16384", "host=a"));
}

TEST(Config, TheFallbackServesAnyNameButTheConsoles) {
  Config config;
  EXPECT_FALSE(config.find_database("shop"));
  config.fallback_database = parse_database("*", "host=a").value();
  EXPECT_EQ(config.find_database("shop"), parse_database("shop", "host=a").value());
  EXPECT_FALSE(config.find_database("pgbouncer"));
  config.fallback_database = parse_database("*", "dbname=one").value();
  EXPECT_EQ(config.find_database("shop")->dbname, "one");
}

TEST(PoolSettings, UserBeatsDatabaseBeatsGlobal) {
  Config config;
  config.users["ann"] = parse_user("ann", "pool_size=1 query_wait_timeout=0").value();
  const DatabaseConfig database =
      database_from("pool_size=2 pool_mode=statement query_wait_timeout=3 session_tracking=off");

  const PoolSettings ann = resolve_pool_settings(config, database, "ann");
  EXPECT_EQ(ann.pool_size, 1);
  EXPECT_EQ(ann.query_wait_timeout, 0s);
  EXPECT_EQ(ann.pool_mode, PoolMode::Statement);
  EXPECT_FALSE(ann.session_tracking);
  EXPECT_EQ(resolve_pool_settings(config, database, "bob").query_wait_timeout, 3s);
  EXPECT_EQ(resolve_pool_settings(config, database_from(""), "bob").pool_size, 20);
}

TEST(PoolSettings, AZeroCapOrLifetimeMeansTheGlobalOne) {
  Config config;
  config.settings.max_db_connections = 7;
  const PoolSettings pool =
      resolve_pool_settings(config, database_from("max_db_connections=0 server_lifetime=0"), "");
  EXPECT_EQ(pool.max_db_connections, 7);
  EXPECT_EQ(pool.server_lifetime, 1h);
}

}  // namespace
}  // namespace cistern
