#include <arpa/inet.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "pooler/config/scratch_folder.h"
#include "pooler/external_auth/external_auth.h"
#include "pooler/external_auth/ldap_names.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(LdapNames, AUserStaysOneValue) {
  EXPECT_EQ(ldap_bind_name({.prefix = "uid=", .suffix = ",dc=x"}, "#a,ou=b\\ "),
            R"(uid=\23a\2cou\3db\5c\20,dc=x)");
  EXPECT_EQ(ldap_search_filter({}, "*)(a=\\"), R"((uid=\2a\29\28a=\5c))");
  EXPECT_EQ(ldap_search_filter({.search_filter = "(|(a=$username)(b=$username))"}, "$username*"),
            R"((|(a=$username\2a)(b=$username\2a)))");
}

TEST(LdapNames, EachServerGetsAPort) {
  EXPECT_EQ(ldap_server_uris({.servers = {"a", "b:1", "::1", "[::1]:2"}, .ldaps = true}),
            "ldaps://a:636 ldaps://b:1 ldaps://[::1]:636 ldaps://[::1]:2");
}

// Holds a loopback port. It refuses connections until something listens on it.
class HeldPort {
 public:
  HeldPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const int on = 1;
    setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(socket_, reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size);
    port_ = ntohs(address.sin_port);
  }
  ~HeldPort() { close(socket_); }

  void listen_in_silence() const { EXPECT_EQ(listen(socket_, 8), 0); }
  std::string address() const { return fmt::format("127.0.0.1:{}", port_); }

 private:
  int socket_;
  int port_;
};

constexpr const char* kSlapd = "/usr/sbin/slapd";

constexpr std::string_view kDirectoryEntries = R"(dn: o=test
objectClass: organization
o: test

dn: cn=ann,o=test
objectClass: person
cn: ann
sn: twin
userPassword: sesame

dn: cn=b\2Cob (2),o=test
objectClass: person
cn: b,ob (2)
sn: twin
userPassword: sesame
)";

// A real OpenLDAP server, which lets only those who have logged in search.
class Ldap : public testing::Test {
 protected:
  void SetUp() override {
    if (!ldap_available() || access(kSlapd, X_OK) != 0) GTEST_SKIP() << "needs libldap and slapd";
    const std::string config = folder_.write(
        "slapd.conf", fmt::format("include /etc/ldap/schema/core.schema\nallow bind_anon_dn\n"
                                  "database ldif\ndirectory {}\nsuffix o=test\n"
                                  "access to * by users read by anonymous auth\n",
                                  folder_.path()));
    const std::string entries = folder_.write("entries", kDirectoryEntries);
    int status = -1;
    waitpid(run_slapd({"-T", "add", "-f", config, "-l", entries}), &status, 0);
    ASSERT_EQ(status, 0);

    server_ = run_slapd({"-d", "0", "-f", config, "-h", "ldap://" + port_.address()});
    for (int i = 0; i < 3000 && !check(kSimpleBind, "ann"); ++i) std::this_thread::sleep_for(10ms);
  }

  void TearDown() override {
    if (server_ <= 0) return;
    kill(server_, SIGKILL);
    waitpid(server_, nullptr, 0);
  }

  static pid_t run_slapd(const std::vector<std::string>& arguments) {
    std::vector<const char*> argv{kSlapd};
    for (const std::string& argument : arguments) argv.push_back(argument.c_str());
    argv.push_back(nullptr);
    const pid_t child = fork();
    if (child != 0) return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execv(kSlapd, const_cast<char**>(argv.data()));
    _exit(127);
  }

  ExternalVerdict check(const std::string& options, std::string_view user,
                        std::string_view password = "sesame") const {
    return check_ldap(parse_ldap_options("ldapserver=" + port_.address() + " " + options).value(),
                      user, password);
  }

  std::string reason(const std::string& options, std::string_view user) const {
    const ExternalVerdict verdict = check(options, user);
    return verdict ? "accepted" : verdict.error();
  }

  const std::string kSimpleBind = R"(ldapprefix=cn= ldapsuffix=",o=test" )";
  const std::string kSearch =
      R"(ldapbasedn=o=test ldapbinddn="cn=ann,o=test" ldapbindpasswd=sesame )";

  ScratchFolder folder_;
  HeldPort port_;
  pid_t server_ = 0;
};

TEST_F(Ldap, BindsAsTheUser) {
  EXPECT_EQ(reason(kSimpleBind, "ann"), "accepted");
  EXPECT_EQ(reason(kSimpleBind, "b,ob (2)"), "accepted");
  EXPECT_FALSE(check(kSimpleBind, "ann", "wrong"));
  EXPECT_FALSE(check(kSimpleBind, "ann", "")) << "this server takes it for an anonymous bind";
  EXPECT_FALSE(check(kSimpleBind, "cy"));
}

TEST_F(Ldap, SearchesForExactlyOneEntry) {
  const std::string by_name = kSearch + "ldapsearchattribute=cn";
  EXPECT_EQ(reason(by_name, "b,ob (2)"), "accepted");
  EXPECT_FALSE(check(by_name, "b,ob (2)", "wrong"));
  EXPECT_THAT(reason(by_name, "an*"), HasSubstr("no entry"));
  EXPECT_THAT(reason(kSearch + "ldapsearchfilter=sn=$username", "twin"),
              HasSubstr("more than one"));
  EXPECT_THAT(reason(by_name + " ldapbindpasswd=wrong", "ann"), HasSubstr("bind for the search"));
  EXPECT_EQ(reason(kSearch + "ldapurl=ldap://" + port_.address() + "/o=test?cn?one", "ann"),
            "accepted");
}

TEST_F(Ldap, TriesTheNextServerWhenOneIsDown) {
  const HeldPort down;
  const std::string servers = fmt::format("ldapserver=\"{} {}\"", down.address(), port_.address());
  EXPECT_EQ(reason(kSimpleBind + servers, "ann"), "accepted");
}

TEST_F(Ldap, NeverFallsBackFromTls) {
  EXPECT_THAT(reason(kSimpleBind + "ldaptls=1", "ann"), HasSubstr("StartTLS failed"));
  EXPECT_FALSE(check(kSimpleBind + "ldapscheme=ldaps", "ann"));
}

TEST(LdapTimeout, EndsTheWaitForASilentServer) {
  const HeldPort silent;
  silent.listen_in_silence();
  for (const bool ldaps : {false, true}) {
    const LdapOptions options{.servers = {silent.address()}, .ldaps = ldaps, .prefix = "cn="};
    EXPECT_FALSE(check_ldap(options, "ann", "sesame", 1s));
  }
}

}  // namespace
}  // namespace cistern
