#include <gtest/gtest.h>

#include "pooler/config/scratch_folder.h"
#include "pooler/external_auth/external_auth.h"

namespace cistern {
namespace {

class Pam : public testing::Test {
 protected:
  void SetUp() override {
    if (!pam_available()) GTEST_SKIP() << "built without PAM";
  }

  // A PAM stack that knows one user, at one address.
  void configure(const std::string& account_module) {
    const std::string script = folder_.write(
        "check", R"x([ "$PAM_USER@$PAM_RHOST:$(tr -d '\0')" = "ann@192.0.2.1:open sesame" ])x");
    folder_.write("pgbouncer", "auth required pam_exec.so quiet expose_authtok /bin/sh " + script +
                                   "\naccount required " + account_module + "\n");
  }

  ExternalVerdict check(std::string_view user, std::string_view password) {
    return check_pam(user, password, "192.0.2.1", folder_.path());
  }

  ScratchFolder folder_;
};

TEST_F(Pam, PassesOnTheUserPasswordAndAddress) {
  configure("pam_permit.so");
  EXPECT_TRUE(check("ann", "open sesame"));
  EXPECT_FALSE(check("ann", "wrong"));
  EXPECT_FALSE(check("bob", "open sesame"));
}

TEST_F(Pam, ChecksTheAccountToo) {
  configure("pam_deny.so");
  EXPECT_FALSE(check("ann", "open sesame"));
}

TEST_F(Pam, RefusesAnEmptyPasswordWhateverTheModulesSay) {
  folder_.write("pgbouncer", "auth required pam_permit.so\naccount required pam_permit.so\n");
  EXPECT_TRUE(check("ann", "anything"));
  EXPECT_FALSE(check("ann", ""));
}

}  // namespace
}  // namespace cistern
