#include <gmock/gmock.h>

#include "pooler/config/load.h"
#include "pooler/config/scratch_folder.h"
#include "pooler/config/setting_table.h"

namespace cistern {
namespace {

constexpr const char* kSomeUrl = "postgres://ann:sesame@db/shop";

Config config_from(Variables::Map variables) {
  return load_config("", Variables(std::move(variables))).value().config;
}

std::string error_from(Variables::Map variables) {
  const LoadResult result = load_config("", Variables(std::move(variables)));
  return result ? "" : result.error().front().text();
}

TEST(Variables, EverySettingHasOne) {
  for (const SettingSpec* spec : all_settings()) {
    if (spec->name == "conffile") continue;
    const std::string name = variable_name("CISTERN_", spec->name);
    const LoadResult loaded = load_config(
        "", Variables({{"DATABASE_URL", kSomeUrl}, {name, std::string(spec->default_value)}}));
    EXPECT_THAT(loaded.value().warnings, testing::IsEmpty()) << name;
    EXPECT_EQ(spec->show(loaded->config.settings), spec->show(Settings())) << name;
    EXPECT_EQ(find_setting(std::string(spec->name) + "_file"), nullptr) << name;
  }
}

TEST(Variables, AnEmptyOneClearsOnlyWhatCanBeEmpty) {
  const Config config = config_from(
      {{"DATABASE_URL", kSomeUrl}, {"CISTERN_POOL_MODE", ""}, {"CISTERN_UNIX_SOCKET_DIR", ""}});
  EXPECT_EQ(config.settings.pool_mode, PoolMode::Transaction);
  EXPECT_EQ(config.settings.unix_socket_dir, "");
}

TEST(Variables, AFileMayHoldTheValue) {
  const ScratchFolder folder;
  const std::string file = folder.write("secret", "\uFEFF ses ame \r\n  \r\n");
  const Config config = config_from({{"DATABASE_URL", "postgres://ann@db"},
                                     {"PGPASSWORD_FILE", file},
                                     {"CISTERN_AUTH_QUERY_FILE", file}});
  EXPECT_EQ(config.user_list.at("ann"), " ses ame ");
  EXPECT_EQ(config.settings.auth_query, "ses ame");
  EXPECT_EQ(error_from({{"DATABASE_URL", kSomeUrl}, {"DATABASE_URL_FILE", file}}),
            "DATABASE_URL_FILE: DATABASE_URL is set too; give only one of them");
  EXPECT_THAT(error_from({{"DATABASE_URL_FILE", folder.path("absent")}}),
              testing::HasSubstr("No such file"));
  EXPECT_EQ(error_from({{"DATABASE_URL_FILE", folder.write("empty", "\n")}}),
            "DATABASE_URL_FILE: the file is empty");
}

TEST(Variables, AUrlWithNoPasswordLeavesItsUserToTheLookup) {
  Variables::Map variables{{"DATABASE_URL", "postgres://ann@db"}, {"CISTERN_AUTH_TYPE", "trust"}};
  EXPECT_TRUE(config_from(variables).user_list.contains("ann"));
  variables["CISTERN_AUTH_USER"] = "lookup";
  EXPECT_FALSE(config_from(variables).user_list.contains("ann"));
}

TEST(Variables, AReloadDropsTheOldPasswordEvenIfTheUserListIsMissing) {
  Variables::Map variables{{"DATABASE_URL", kSomeUrl}, {"CISTERN_AUTH_FILE", "/no/such/file"}};
  const Config running = config_from(variables);
  variables["DATABASE_URL"] = "postgres://ann:new@db/shop";
  EXPECT_EQ(reload_config(running, Variables(variables)).value().config.user_list.at("ann"), "new");
}

TEST(Variables, AProblemNamesItsVariable) {
  EXPECT_THAT(error_from({{"DATABASE_URL", kSomeUrl}, {"CISTERN_POOL_MODE", "fast"}}),
              testing::StartsWith("CISTERN_POOL_MODE: pool_mode: expected"));
  EXPECT_THAT(error_from({{"DATABASE_URL", "postgres://ann@db"}}),
              testing::StartsWith("DATABASE_URL: no client could log in"));
  EXPECT_THAT(
      error_from({{"DATABASE_URLS", "postgres://a:b@c/d?sslmode=require,postgres://a:b@c/e"}}),
      testing::StartsWith("DATABASE_URLS: the URLs must agree"));
  const auto loaded =
      load_config("", Variables({{"DATABASE_URL", kSomeUrl}, {"CISTERN_POOLMODE", "session"}}));
  EXPECT_EQ(loaded.value().warnings.at(0).text(),
            "CISTERN_POOLMODE: ignored, as it names no setting; did you mean pool_mode?");
  const auto sized =
      load_config("", Variables({{"DATABASE_URL", kSomeUrl}, {"CISTERN_POOL_SIZE", "5"}}));
  EXPECT_THAT(sized.value().warnings.at(0).text(), testing::EndsWith("mean default_pool_size?"));
}

TEST(OtherImages, TheirVariablesCountOnlyWhenAskedFor) {
  const Config config = config_from({{"DATABASE_URL", kSomeUrl}, {"POOL_MODE", "statement"}});
  EXPECT_EQ(config.settings.pool_mode, PoolMode::Transaction);
  EXPECT_THAT(error_from({{"DB_HOST", "db"}}), testing::StartsWith("no configuration"));
}

TEST(OtherImages, BitnamiNamesAndForcesADatabase) {
  const Config config = config_from({{"CISTERN_IMITATE", "bitnami"},
                                     {"POSTGRESQL_PASSWORD", "it's"},
                                     {"POSTGRESQL_PORT", "tcp://10.0.0.1:5432"},
                                     {"POSTGRESQL_DATABASE", "real"},
                                     {"PGBOUNCER_DATABASE", "alias"},
                                     {"PGBOUNCER_SET_DATABASE_USER", "yes"},
                                     {"PGBOUNCER_SET_DATABASE_PASSWORD", "yes"},
                                     {"PGBOUNCER_DSN_0", "more=host=b dbname=c"}});
  const DatabaseConfig& alias = config.databases.at("alias");
  EXPECT_EQ(std::tie(alias.hosts.at(0), alias.dbname, alias.user, alias.password),
            std::tuple("postgresql", "real", "postgres", "it's"));
  EXPECT_EQ(config.databases.at("more").dbname, "c");
}

}  // namespace
}  // namespace cistern
