#include "pooler/config/ldap_options.h"

#include <gmock/gmock.h>

namespace cistern {
namespace {

using testing::HasSubstr;

TEST(LdapOptions, ReadsASimpleBind) {
  const LdapOptions options =
      parse_ldap_options(
          R"(ldapserver="a b" "ldapport"=1 ,ldapprefix="uid=" ldapsuffix=",dc=x" ldaptls=1)")
          .value();
  EXPECT_EQ(options, (LdapOptions{.servers = {"a", "b"},
                                  .port = 1,
                                  .start_tls = true,
                                  .prefix = "uid=",
                                  .suffix = ",dc=x"}));
}

TEST(LdapOptions, ReadsAUrl) {
  EXPECT_EQ(
      parse_ldap_options(
          R"x(ldapurl="ldaps://[::1]:2/o=a%20b,dc=x??one?(uid=$username)" ldapbindpasswd=a#b)x")
          .value(),
      (LdapOptions{.servers = {"[::1]"},
                   .port = 2,
                   .ldaps = true,
                   .base_dn = "o=a b,dc=x",
                   .bind_password = "a#b",
                   .search_filter = "(uid=$username)",
                   .scope = LdapScope::OneLevel}));
  EXPECT_EQ(parse_ldap_options("ldapurl=ldap://a/dc=x?cn").value().scope, LdapScope::Base);
}

TEST(LdapOptions, RefusesWhatIsIncompleteOrContradictory) {
  for (const auto& [options, error] : std::vector<std::pair<std::string, std::string>>{
           {"ldapbasedn=dc=x", "needs ldapserver"},
           {"ldapserver=a", "needs ldapbasedn"},
           {"ldapserver=a ldapbasedn=dc=x ldapprefix=uid=", "cannot be mixed"},
           {"ldapurl=ldap://a/dc=x?uid?sub?(a=b)", "cannot be used together"},
           {"ldapurl=http://a/dc=x", "expected ldap://"},
           {"ldapurl=ldap://a/dc=%4", "two hexadecimal digits"},
           {"ldapserver=a ldapbasedn=dc=x,dc=y", "needs quotes"},
           {"ldapsever=a", "\"ldapsever\""},
       }) {
    const auto parsed = parse_ldap_options(options);
    ASSERT_FALSE(parsed) << options;
    EXPECT_THAT(parsed.error(), HasSubstr(error));
  }
}

}  // namespace
}  // namespace cistern
