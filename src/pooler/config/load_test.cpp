#include "pooler/config/load.h"

#include <gmock/gmock.h>

#include "pooler/config/scratch_folder.h"

namespace cistern {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class Loading : public testing::Test {
 protected:
  LoadResult load(const std::string& ini) { return load_config(folder_.write("a.ini", ini)); }

  // Each problem's text, without the folder's name.
  std::vector<std::string> texts(const Problems& problems) {
    std::vector<std::string> result;
    const std::string prefix = folder_.path("");
    for (const Problem& problem : problems) {
      std::string& line = result.emplace_back(problem.text());
      while (line.contains(prefix)) line.erase(line.find(prefix), prefix.size());
    }
    return result;
  }

  std::vector<std::string> errors(const LoadResult& result) {
    return result ? std::vector<std::string>() : texts(result.error());
  }

  std::string naming(const std::string& key, const std::string& file) {
    return key + " = " + folder_.path(file) + "\n";
  }

  ScratchFolder folder_;
};

TEST_F(Loading, ReadsEverySection) {
  const Config config = load(R"(
      [databases]
      * = host=a
      "my ""db""" = host=b
      [users]
      ann = pool_size=3
      [peers]
      1 = host=c
      [pgbouncer]
      pool_mode = transaction)")
                            .value()
                            .config;
  EXPECT_THAT(config.fallback_database->hosts, ElementsAre("a"));
  EXPECT_THAT(config.databases.at("my \"db\"").hosts, ElementsAre("b"));
  EXPECT_EQ(config.find_user("ann")->pool_size, 3);
  EXPECT_EQ(config.peers.at(1).host, "c");
  EXPECT_EQ(config.settings.pool_mode, PoolMode::Transaction);
  EXPECT_EQ(config.settings.conffile, folder_.path("a.ini"));
}

TEST_F(Loading, WarnsOfADatabaseNameThatClientsCannotSend) {
  const auto warnings = [this](std::size_t length) {
    const std::string ini = "[pgbouncer]\n[databases]\n" + std::string(length, 'a') + " = host=b";
    return texts(load(ini).value().warnings);
  };
  EXPECT_THAT(warnings(63), ElementsAre());
  EXPECT_THAT(warnings(64), ElementsAre(HasSubstr("a.ini:3: no client can reach")));
}

TEST_F(Loading, FilesAsPeopleSaveThemReadLikeCleanOnes) {
  const std::string clean = "[pgbouncer]\npool_mode = transaction\nlisten_port = 1\n";
  std::string utf16 = "\xFF\xFE";
  for (char c : clean) utf16 += {c, '\0'};
  const Settings expected = load(clean).value().config.settings;
  for (const std::string& variant : std::vector<std::string>{
           "\xEF\xBB\xBF" + clean,
           utf16,
           "[pgbouncer]\r\npool_mode = transaction\r\nlisten_port = 1",
           "[pgbouncer]\rpool_mode = transaction\rlisten_port = 1\r",
           " [ PgBouncer ] ; main\n\tPool_Mode\t=\tTransaction\t\nLISTEN_PORT=1\n",
           "[pgbouncer]\npool_mode = transaction ; for the web\nlisten_port = 1# low\n",
           "[pgbouncer]\npool_mode = 'transaction'\nlisten_port = \"1\"\n",
           "[pgbouncer]\npool_mode = transaction\n[users]\n[pgbouncer]\nlisten_port = 1\n",
           "[pgbouncer]\nlisten_port = 2\npool_mode = transaction\nlisten_port = 1\n",
       }) {
    EXPECT_EQ(load(variant).value().config.settings, expected) << variant;
  }
}

TEST_F(Loading, RefusesUtf16ThatIsCutShortOrHasNoMark) {
  using namespace std::string_literals;
  EXPECT_THAT(errors(load("\xFF\xFE[\0p"s)), ElementsAre(HasSubstr("not valid UTF-16LE; save it")));
  EXPECT_THAT(errors(load("[\0p\0"s)), ElementsAre(HasSubstr("UTF-16 with a byte-order mark")));
}

TEST_F(Loading, KeepsBytesThatAreNotUtf8AndSkipsAMarkBetweenJoinedFiles) {
  const auto loaded = load("\uFEFF[pgbouncer]\n\uFEFF[databases]\napp = user=x password=caf\xE9");
  EXPECT_EQ(loaded.value().config.databases.at("app").password, "caf\xE9");
}

TEST_F(Loading, ANoBreakSpaceIsABlankOutsideQuotes) {
  const auto loaded =
      load("[pgbouncer]\n[databases]\napp\u00A0=\u00A0user=x\u00A0password='y\u00A0z'\u00A0");
  const DatabaseConfig& database = loaded.value().config.databases.at("app");
  EXPECT_EQ(database.user, "x");
  EXPECT_EQ(database.password, "y\u00A0z");
}

TEST_F(Loading, ReportsAllProblemsWithTheirLines) {
  EXPECT_THAT(
      errors(load("[pgbouncer]\npool_size = 5\nlisten_prot = 1\njust words\nverbose = loud\n"
                  "[database]\nx = y\n[databases]\npool_mode = session\napp = prot=1\n")),
      ElementsAre(
          "a.ini:2: pool_size belongs in [databases] or [users]; did you mean default_pool_size?",
          "a.ini:3: unknown setting \"listen_prot\"; did you mean listen_port?",
          HasSubstr("a.ini:4: expected name = value"),
          "a.ini:5: verbose: expected a whole number, not \"loud\"",
          AllOf(HasSubstr("a.ini:6: unknown section"), HasSubstr("did you mean databases?")),
          "a.ini:9: pool_mode belongs in [pgbouncer]",
          "a.ini:10: database \"app\": unknown option \"prot\"; did you mean port?"));
}

TEST_F(Loading, RefusesAnEmptyMissingOrBinaryFile) {
  EXPECT_THAT(errors(load("")), ElementsAre("a.ini: there is no [pgbouncer] section"));
  EXPECT_THAT(errors(load_config(folder_.path("b"))), ElementsAre(HasSubstr("No such file")));
  EXPECT_THAT(errors(load_config(folder_.path())), ElementsAre(HasSubstr("Is a directory")));
  EXPECT_THAT(errors(load({"[pgbouncer]\0", 12})), ElementsAre(HasSubstr("zero byte")));
}

TEST_F(Loading, AnIncludedFileContinuesTheSection) {
  const std::string include = "[pgbouncer]\n%include " + folder_.path("b.ini") + "\n";
  folder_.write("b.ini", "listen_port = 1");
  EXPECT_EQ(load(include).value().config.settings.listen_port, 1);
  folder_.write("b.ini", "\nlisten_port = x");
  EXPECT_THAT(errors(load(include)), ElementsAre(HasSubstr("b.ini:2: listen_port")));
  folder_.write("b.ini", include);
  EXPECT_THAT(errors(load(include)), ElementsAre("b.ini:2: \"b.ini\" includes itself"));
}

TEST_F(Loading, IncludesNestOnlySoDeep) {
  for (int i = 0; i < 12; ++i) {
    folder_.write(std::to_string(i), "%include " + folder_.path(std::to_string(i + 1)));
  }
  EXPECT_THAT(errors(load("[pgbouncer]\n%include " + folder_.path("0"))),
              ElementsAre(HasSubstr("nested more than 10 deep")));
}

TEST_F(Loading, TheConsoleCannotBeTheGlobalAuthDatabase) {
  EXPECT_THAT(
      errors(load("[pgbouncer]\nauth_dbname = pgbouncer")),
      ElementsAre("a.ini:2: cannot use the reserved \"pgbouncer\" database as an auth_dbname"));
  EXPECT_EQ(load("[pgbouncer]\n[databases]\na = auth_dbname=pgbouncer").value().warnings.size(),
            1U);
}

TEST_F(Loading, ABadLineInTheUserListCostsOnlyItself) {
  folder_.write("users",
                "\xEF\xBB\xBF\"a\" \"x\"\r\n# note\r\n\r\n;\"old\" \"x\"\nb sesame\n"
                "\"c\"\"d\"\t\"#;\"\"\" ignored\n\"e\" \"\"");
  const LoadedConfig loaded = load("[pgbouncer]\n" + naming("auth_file", "users")).value();
  EXPECT_THAT(loaded.config.user_list,
              ElementsAre(Pair("a", "x"), Pair("c\"d", "#;\""), Pair("e", "")));
  EXPECT_THAT(texts(loaded.warnings),
              ElementsAre(AllOf(HasSubstr("users:5: line skipped"), Not(HasSubstr("sesame")))));
}

TEST_F(Loading, AMissingUserListIsAWarningExceptToTheChecker) {
  const std::string ini =
      "[pgbouncer]\n" + naming("auth_file", "users") + naming("server_tls_ca_file", "ca.crt");
  EXPECT_THAT(texts(load(ini).value().warnings),
              ElementsAre("a.ini:2: auth_file: cannot read \"users\": No such file or directory"));
  EXPECT_THAT(
      texts(check_config(folder_.path("a.ini")).findings.errors),
      ElementsAre(HasSubstr("a.ini:2: auth_file"), HasSubstr("a.ini:3: server_tls_ca_file")));
}

TEST_F(Loading, AnAuthTypeNeedsItsRules) {
  EXPECT_THAT(errors(load("[pgbouncer]\nauth_type = hba")),
              ElementsAre("a.ini:2: auth_type = hba needs auth_hba_file"));
  EXPECT_THAT(errors(load("[pgbouncer]\nauth_type = hba\n" + naming("auth_hba_file", "hba"))),
              ElementsAre(HasSubstr("a.ini:3: auth_hba_file: cannot read")));
  EXPECT_THAT(errors(load("[pgbouncer]\nauth_type = ldap")), ElementsAre(HasSubstr("ldapserver")));
}

TEST_F(Loading, ReloadResetsRemovedSettingsAndKeepsThoseThatNeedARestart) {
  const Config running = load("[pgbouncer]\nlisten_port = 1\nauth_user = a").value().config;
  folder_.write("a.ini", "[pgbouncer]\nlisten_port = 2\nmax_client_conn = 3");
  const LoadedConfig reloaded = reload_config(running).value();
  EXPECT_EQ(reloaded.config.settings.listen_port, 1);
  EXPECT_EQ(reloaded.config.settings.max_client_conn, 3);
  EXPECT_EQ(reloaded.config.settings.auth_user, "");
  EXPECT_THAT(texts(reloaded.warnings),
              ElementsAre("a.ini:2: listen_port stays \"1\" until a restart"));
}

TEST_F(Loading, ReloadFollowsTheUserListUnlessItIsUnreadable) {
  folder_.write("users", R"("a" "x")");
  const Config running = load("[pgbouncer]\n" + naming("auth_file", "users")).value().config;
  folder_.write("users", R"("b" "y")");
  EXPECT_THAT(reload_config(running).value().config.user_list, ElementsAre(Pair("b", "y")));
  EXPECT_THAT(reload_user_list(running).value().config.user_list, ElementsAre(Pair("b", "y")));

  std::filesystem::remove(folder_.path("users"));
  EXPECT_THAT(reload_config(running).value().config.user_list, ElementsAre(Pair("a", "x")));
  folder_.write("a.ini", "[pgbouncer]");
  EXPECT_TRUE(reload_config(running).value().config.user_list.empty());
}

TEST_F(Loading, SetChangesOneSettingOrSaysWhyNot) {
  const Config running;
  EXPECT_EQ(set_setting(running, "Verbose", "2").value().config.settings.verbose, 2);
  EXPECT_THAT(errors(set_setting(running, "listen_port", "1")),
              ElementsAre("listen_port cannot change without a restart"));
  EXPECT_THAT(errors(set_setting(running, "verbos", "1")), ElementsAre(HasSubstr("did you mean")));
  EXPECT_FALSE(set_setting(running, "auth_dbname", "pgbouncer"));
  EXPECT_FALSE(set_setting(running, "auth_file", folder_.path("missing")));
}

TEST_F(Loading, SetReadsTheFilesThatItNames) {
  Config config = set_setting({}, "auth_file", folder_.write("users", R"("a" "x")")).value().config;
  EXPECT_EQ(*config.find_secret("a"), "x");
  const std::string hba = folder_.write("hba", "local all all peer map=m");
  config = set_setting(config, "auth_hba_file", hba).value().config;
  const LoadedConfig loaded = set_setting(config, "auth_type", "hba").value();
  EXPECT_EQ(loaded.config.hba.size(), 1U);
  EXPECT_THAT(texts(loaded.warnings), ElementsAre(HasSubstr("hba:1: auth_ident_file has no map")));
}

}  // namespace
}  // namespace cistern
