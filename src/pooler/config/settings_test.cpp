#include "pooler/config/settings.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>
#include <set>

#include "pooler/config/setting_table.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

Settings with(std::string_view key, std::string_view value) {
  Settings settings;
  const auto outcome = find_setting(key)->parse(settings, value);
  EXPECT_TRUE(outcome) << key << " = " << value << ": " << outcome.error();
  return settings;
}

std::string refusal(std::string_view key, std::string_view value) {
  Settings settings;
  const auto outcome = find_setting(key)->parse(settings, value);
  EXPECT_EQ(settings, Settings());
  return outcome ? "accepted" : outcome.error();
}

TEST(Settings, StartAtTheirDefaults) {
  const Settings settings;
  EXPECT_EQ(settings.listen_port, 6432);
  EXPECT_EQ(settings.auth_type, AuthType::Md5);
  EXPECT_EQ(settings.server_lifetime, 1h);
  EXPECT_EQ(settings.unix_socket_mode, 0777);
  EXPECT_EQ(settings.max_session_state, 16U << 20);
  EXPECT_EQ(settings.workers, 0);
  EXPECT_TRUE(settings.session_tracking);
}

TEST(Settings, EachHasItsOwnNameAndField) {
  const Settings settings;
  std::set<std::string_view> names;
  std::set<const void*> fields;
  for (const SettingSpec* spec : all_settings()) {
    EXPECT_TRUE(names.insert(spec->name).second) << spec->name;
    const void* field =
        std::visit([&](const auto& t) -> const void* { return &(settings.*t.field); }, spec->type);
    EXPECT_TRUE(fields.insert(field).second) << spec->name;
  }
}

TEST(Settings, WhatIsShownCanBeSetAgain) {
  for (const SettingRow& row : show_settings(Settings())) {
    EXPECT_EQ(with(row.key, row.value), Settings()) << row.key;
  }
}

TEST(Settings, AValueThatNeededQuotesIsShownWithThem) {
  for (const auto& [key, value] :
       std::map<std::string, std::string>{{"admin_users", R"("a;b", "#c", '"d', "e f", g'h)"},
                                          {"auth_user", R"("a #b")"},
                                          {"auth_dbname", R"('"a"')"},
                                          {"logfile", R"("'a'")"}}) {
    const Settings settings = with(key, value);
    EXPECT_EQ(with(key, find_setting(key)->show(settings)), settings) << key;
  }
}

TEST(Settings, DurationsTakeFractionsAndUnits) {
  EXPECT_EQ(with("query_timeout", "0.25").query_timeout, 250ms);
  EXPECT_EQ(with("query_timeout", "5 min").query_timeout, 5min);
  EXPECT_EQ(with("query_timeout", "1e-9").query_timeout, 1us);
  EXPECT_EQ(with("query_timeout", "1e30").query_timeout, std::chrono::seconds(INT_MAX));
  EXPECT_EQ(find_setting("query_timeout")->show(with("query_timeout", "0.1")), "0.1");
  for (auto bad : {"-1", "nan", "inf", "1,5", "", "5 weeks"}) {
    EXPECT_THAT(refusal("query_timeout", bad), HasSubstr("expected a number of seconds"));
  }
}

TEST(Settings, NumbersAreCheckedAgainstTheirRange) {
  EXPECT_EQ(refusal("listen_port", "70000"),
            "expected a whole number from 0 to 65535, not \"70000\"");
  EXPECT_EQ(refusal("max_client_conn", "1,000"), "expected a whole number, not \"1,000\"");
  EXPECT_THAT(refusal("max_client_conn", "4294967297"), HasSubstr("from 0 to 2147483647"));
  EXPECT_EQ(with("max_db_connections", "-1").max_db_connections, 0);
  EXPECT_EQ(with("workers", "4").workers, 4);
  EXPECT_EQ(with("max_session_state", "1.5 kB").max_session_state, 1536U);
}

TEST(Settings, AModeIsOctalUnlessPgBouncerWouldShowItSo) {
  EXPECT_EQ(find_setting("unix_socket_mode")->show(with("unix_socket_mode", "2770")), "02770");
  EXPECT_EQ(with("unix_socket_mode", "0660").unix_socket_mode, 0660);
  EXPECT_EQ(with("unix_socket_mode", "660").unix_socket_mode, 0660);
  EXPECT_EQ(with("unix_socket_mode", "432").unix_socket_mode, 0660);
  EXPECT_THAT(refusal("unix_socket_mode", "999"), HasSubstr("octal"));
}

TEST(Settings, AWrongKeywordGetsASuggestion) {
  EXPECT_EQ(refusal("pool_mode", "transation"),
            "expected session, transaction or statement, not \"transation\"; "
            "did you mean transaction?");
  EXPECT_THAT(refusal("auth_type", "peer"), HasSubstr("ldap or pam, not \"peer\""));
  EXPECT_THAT(refusal("client_tls_protocols", "tlsv1.2, sslv3"), HasSubstr("not \"sslv3\""));
}

TEST(Settings, ListsMayBeQuotedWholeOrByItem) {
  for (auto list : {"a,b", "a, b,", "a b", "\"a, b\"", "'a' , \"b\"", "a, b ; c", "a, b; c d"}) {
    EXPECT_THAT(with("admin_users", list).admin_users, ElementsAre("a", "b")) << list;
  }
  EXPECT_THAT(with("admin_users", "\"a b\", c#d").admin_users, ElementsAre("a b", "c#d"));
  EXPECT_THAT(refusal("admin_users", "a;b"), HasSubstr("commas"));
  EXPECT_THAT(refusal("admin_users", "\"a, b"), HasSubstr("quote"));
}

TEST(Settings, CommentMarksStayInSqlAndPaths) {
  EXPECT_EQ(with("server_reset_query", "RESET ALL ; SELECT 1 # 2").server_reset_query,
            "RESET ALL ; SELECT 1 # 2");
  EXPECT_EQ(with("logfile", "/logs #1/a;b").logfile, "/logs #1/a;b");
  EXPECT_EQ(with("auth_user", "a#b ; looks users up").auth_user, "a#b");
  EXPECT_EQ(with("auth_user", "\"a #b\" # quoted").auth_user, "a #b");
}

TEST(Settings, SqlLosesOnlyQuotesAroundAllOfIt) {
  EXPECT_EQ(with("server_reset_query", "\"DISCARD ALL\"").server_reset_query, "DISCARD ALL");
  EXPECT_EQ(with("server_reset_query", "''").server_reset_query, "");
  EXPECT_EQ(with("server_check_query", "SELECT 'a'").server_check_query, "SELECT 'a'");
}

TEST(Settings, TheLdapPasswordIsNeverShown) {
  const Settings settings = with("auth_ldap_options", "ldapserver=a LdapBindPasswd=\"x y\"");
  EXPECT_EQ(find_setting("auth_ldap_options")->show(settings),
            "ldapserver=a ldapbindpasswd=********");
}

std::string reference_page() {
  std::string page = R"(# Settings

<!-- Generated from src/pooler/config/setting_table.cpp. -->

These go in the `[pgbouncer]` section. [Configuration](configuration.md) explains the types and the
other sections. `RELOAD` and `SET` change any setting that is not marked "restart".
)";
  for (const SettingGroup& group : setting_groups()) {
    page += fmt::format("\n## {}\n\n| Setting | Type | Default | Meaning |\n", group.title);
    page += "| --- | --- | --- | --- |\n";
    for (const SettingSpec& spec : group.settings) {
      page += fmt::format(
          "| `{}`{} | {} | {} | {} |\n", spec.name,
          spec.change == SettingSpec::Change::Restart ? " (restart)" : "", spec.describe_type(),
          spec.default_value.empty() ? "" : fmt::format("`{}`", spec.default_value), spec.help);
    }
  }
  return page;
}

TEST(Settings, TheReferencePageIsCurrent) {
  const std::string path = CISTERN_DOCS "/reference/settings.md";
  if (std::getenv("CISTERN_UPDATE_DOCS")) std::ofstream(path) << reference_page();
  EXPECT_EQ(text::read_file(path).value_or(""), reference_page())
      << "Run this test with CISTERN_UPDATE_DOCS=1.";
}

}  // namespace
}  // namespace cistern
