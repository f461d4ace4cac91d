#include "pooler/auth/hba.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include "pooler/config/scratch_folder.h"

namespace cistern {
namespace {

using enum AuthType;

LoginFacts client_at(const std::string& address, std::string_view database = "app",
                     std::string_view user = "ann") {
  LoginFacts facts{.database = database, .user = user};
  if (address == "unix") {
    facts.address.ss_family = AF_UNIX;
  } else if (address.contains(':')) {
    facts.address.ss_family = AF_INET6;
    inet_pton(AF_INET6, address.c_str(), &reinterpret_cast<sockaddr_in6&>(facts.address).sin6_addr);
  } else {
    facts.address.ss_family = AF_INET;
    inet_pton(AF_INET, address.c_str(), &reinterpret_cast<sockaddr_in&>(facts.address).sin_addr);
  }
  return facts;
}

AuthMethod method_for(const std::string& rules, const LoginFacts& facts,
                      const std::string& path = "hba") {
  Findings findings;
  const std::vector<HbaRule> parsed = parse_hba(rules, path, findings);
  for (const Problem& error : findings.errors) ADD_FAILURE() << error.text();
  return decide_by_hba(parsed, facts);
}

AuthType type_for(const std::string& rules, const LoginFacts& facts = client_at("10.0.0.1")) {
  return method_for(rules, facts).type;
}

TEST(Hba, TheFirstMatchDecidesAndNoMatchRejects) {
  const std::string rules = "host app bob all reject\nhost app all all md5\nhost app all all trust";
  EXPECT_EQ(type_for(rules), Md5);
  EXPECT_EQ(type_for(rules, client_at("10.0.0.1", "app", "bob")), Reject);
  EXPECT_EQ(type_for(rules, client_at("10.0.0.1", "other")), Reject);
}

TEST(Hba, TellsTransportsApart) {
  const std::string rules =
      "hostgssenc all all all trust\nhostssl all all all cert\nhostnossl all all all password\n"
      "local all all peer";
  LoginFacts encrypted = client_at("::1");
  encrypted.tls = true;
  EXPECT_EQ(type_for(rules, encrypted), Cert);
  EXPECT_EQ(type_for(rules), Plain);
  EXPECT_EQ(type_for(rules, client_at("unix")), Peer);
}

TEST(Hba, MatchesAddressRangesWithinTheirFamily) {
  const std::string rules =
      "host all all 10.128.0.9/9 md5\nhost all all 192.168.0.0 255.255.255.0 password\n"
      "host all all fd20::/12 cert\nhost all all 0.0.0.0/0 trust";
  EXPECT_EQ(type_for(rules, client_at("10.255.0.1")), Md5);
  EXPECT_EQ(type_for(rules, client_at("10.127.0.1")), Trust);
  EXPECT_EQ(type_for(rules, client_at("192.168.0.7")), Plain);
  EXPECT_EQ(type_for(rules, client_at("::ffff:192.168.0.7")), Plain);
  EXPECT_EQ(type_for(rules, client_at("fd2f::1")), Cert);
  EXPECT_EQ(type_for(rules, client_at("fd30::1")), Reject);
}

TEST(Hba, QuotesTurnKeywordsIntoNames) {
  const std::string rules = R"(local "all","a""b" x , "y, #z" trust # comment)";
  EXPECT_EQ(type_for(rules, client_at("unix", "all", "x")), Trust);
  EXPECT_EQ(type_for(rules, client_at("unix", "a\"b", "y, #z")), Trust);
  EXPECT_EQ(type_for(rules, client_at("unix", "app", "x")), Reject);
  EXPECT_EQ(type_for("local sameuser all md5", client_at("unix", "x", "x")), Md5);
  EXPECT_EQ(type_for("local sameuser all md5", client_at("unix", "x", "y")), Reject);
}

TEST(Hba, PhysicalReplicationMatchesOnlyItsKeyword) {
  LoginFacts standby = client_at("unix");
  standby.physical_replication = true;
  EXPECT_EQ(type_for("local all all trust\nlocal replication all md5", standby), Md5);
  EXPECT_EQ(type_for("local replication all md5", client_at("unix", "replication")), Reject);
}

TEST(Hba, ABackslashContinuesARuleButNotAComment) {
  EXPECT_EQ(type_for("host all all \\\r\n  all md5"), Md5);
  EXPECT_EQ(type_for("local all all md5 # a\\\nhost all all all reject\nhost all all all trust"),
            Reject);
}

TEST(Hba, ReadsNamesFromFilesBesideIt) {
  const ScratchFolder folder;
  folder.write("staff", "bob # left\n@interns\n");
  folder.write("interns", "cy, ann");
  EXPECT_EQ(method_for("local all @staff md5", client_at("unix"), folder.path("hba")).type, Md5);

  folder.write("interns", "@staff");
  Findings findings;
  parse_hba("local all @staff reject\nlocal all @gone reject", folder.path("hba"), findings);
  EXPECT_EQ(findings.errors.size(), 2U);
}

TEST(Hba, ALineThatCannotBeHonouredLetsNoOneSlipPast) {
  for (const std::string line :
       {"host all +staff all reject", "host all +staff all cert", "host samerole all all md5",
        "host all /^a all reject", "host all all samenet reject", "host all all .example.com md5",
        "host all all all gss", "host all all all peer",
        "host all all all md5 clientcert=verify-ca", "host all all all trust map=m"}) {
    EXPECT_EQ(type_for(line + "\nhost all all all trust"), Reject) << line;
    EXPECT_EQ(type_for(line), Reject) << line;
    Findings findings;
    parse_hba(line, "hba", findings);
    EXPECT_EQ(findings.warnings.size(), 1U) << line;
  }
}

TEST(Hba, SuchALineIsPassedOverWhenItCannotMatter) {
  for (const std::string line :
       {"host all +staff all trust", "host all +staff all md5", "host other +staff all reject"}) {
    EXPECT_EQ(type_for(line + "\nhost all all all md5"), Md5) << line;
  }
  EXPECT_EQ(type_for("host all +staff,ann all cert"), Cert);
}

TEST(Hba, AMalformedLineIsAnError) {
  for (const std::string line :
       {"hots all all all reject", "host all all reject", "host all all 10.0.0.1 reject",
        "host all all 10.0.0.0/33 reject", "host all all 10.0.0/8 reject", "local all all rejekt",
        "host all all ::1 255.0.0.0 reject", "host all all 10.0.0.0 255.0.0.0", "include more.conf",
        "local \"all all reject", "local all all ldap", "local all all trust reject"}) {
    Findings findings;
    parse_hba("\n" + line, "hba", findings);
    ASSERT_EQ(findings.errors.size(), 1U) << line;
    EXPECT_EQ(findings.errors[0].line, 2);
  }
}

TEST(Hba, GivesTheMethodsOptions) {
  EXPECT_EQ(method_for("local all all peer map=m", client_at("unix")).map, "m");
  EXPECT_EQ(
      method_for(R"(local all all ldap ldapserver=a ldapbasedn="dc=x,dc=y")", client_at("unix"))
          .ldap.base_dn,
      "dc=x,dc=y");
}

TEST(Hba, AppliesOnlyWhenTheAuthTypeSaysSo) {
  Config config;
  EXPECT_EQ(choose_auth_method(config, client_at("unix")).type, Md5);
  config.settings.auth_type = Hba;
  EXPECT_EQ(choose_auth_method(config, client_at("unix")).type, Reject);
}

TEST(Ident, AllowsOnlyWhatTheMapLists) {
  Findings findings;
  const auto rules = parse_ident("m os ann\nm root all\nm lit \"all\"\nm /.* all", "i", findings);
  EXPECT_EQ(findings.warnings.size(), 1U);
  EXPECT_TRUE(ident_allows(rules, "m", "os", "ann"));
  EXPECT_TRUE(ident_allows(rules, "m", "root", "bob"));
  EXPECT_TRUE(ident_allows(rules, "", "ann", "ann"));
  EXPECT_FALSE(ident_allows(rules, "m", "os", "bob"));
  EXPECT_FALSE(ident_allows(rules, "m", "lit", "bob"));
  EXPECT_FALSE(ident_allows(rules, "m", "ann", "ann"));
  EXPECT_FALSE(ident_allows(rules, "other", "os", "ann"));
  EXPECT_FALSE(ident_allows(rules, "", "", ""));
}

}  // namespace
}  // namespace cistern
