#include "pooler/net/tls_context.h"

#include "pooler/config/text.h"
#include "pooler/environment/active_config.h"
#include "pooler/net/test_support.h"

namespace cistern {
namespace {

using testing::HasSubstr;

class TlsSettings : public CertifiedTest {
 protected:
  // What is wrong with the clients' side once `field` is `value`.
  std::string error_with(std::string Settings::* field, const std::string& value) const {
    Settings changed = settings_;
    changed.*field = value;
    const TlsContext::Result context = TlsContext::for_clients(changed);
    return context ? "" : context.error();
  }
};

TEST_F(TlsSettings, DisabledSidesHaveNoContext) {
  settings_.client_tls_sslmode = settings_.server_tls_sslmode = SslMode::Disable;
  EXPECT_EQ(TlsContext::for_clients(settings_).value(), nullptr);
  EXPECT_EQ(TlsContext::for_servers(settings_).value(), nullptr);
}

TEST_F(TlsSettings, AnErrorNamesTheSettingAndTheCause) {
  const std::string missing = folder_ + "/missing";
  EXPECT_EQ(error_with(&Settings::client_tls_cert_file, missing),
            "cannot load client_tls_cert_file " + missing + ": No such file or directory");
  EXPECT_EQ(error_with(&Settings::client_tls_key_file, missing),
            "cannot load client_tls_key_file " + missing + ": No such file or directory");
  EXPECT_EQ(error_with(&Settings::client_tls_ca_file, missing),
            "cannot load client_tls_ca_file " + missing + ": No such file or directory");
  EXPECT_THAT(error_with(&Settings::client_tls_cert_file, ""), HasSubstr("require needs"));
  EXPECT_THAT(error_with(&Settings::client_tls_key_file, authority_->key_file),
              HasSubstr("is not the key of"));
  EXPECT_THAT(error_with(&Settings::client_tls_key_file, authority_->cert_file),
              HasSubstr("holds no private key"));
  EXPECT_THAT(error_with(&Settings::client_tls_ciphers, "nonsense"),
              HasSubstr("client_tls_ciphers: no cipher match"));
  EXPECT_THAT(error_with(&Settings::client_tls13_ciphers, "unknown"),
              HasSubstr("failed to set the TLSv1.3 cipher suites"));
  EXPECT_THAT(error_with(&Settings::client_tls_ecdhcurve, "wavy"), HasSubstr("unknown curve"));
}

TEST_F(TlsSettings, NeverPromptsForAPassphrase) {
  serve_as("db.test").save_key("secret");
  EXPECT_THAT(TlsContext::for_clients(settings_).error(), HasSubstr("passphrase"));
}

TEST_F(TlsSettings, VerifyingClientsNeedsAnAuthority) {
  settings_.client_tls_sslmode = SslMode::VerifyCa;
  EXPECT_EQ(error_with(&Settings::client_tls_ca_file, ""),
            "client_tls_sslmode = verify-ca needs client_tls_ca_file");
}

TEST_F(TlsSettings, ReadsOneFileWithBothPartsAsWindowsSavesIt) {
  std::string saved = "\xef\xbb\xbf";
  for (const char c : text::read_file(settings_.client_tls_cert_file).value() +
                          text::read_file(settings_.client_tls_key_file).value()) {
    if (c == '\n') saved += '\r';
    saved += c;
  }
  settings_.client_tls_key_file = "";
  EXPECT_EQ(error_with(&Settings::client_tls_cert_file, write_file("both.pem", saved)), "");
}

TEST_F(TlsSettings, OnlyServerSettingsOutdateServers) {
  Settings changed = settings_;
  changed.client_tls_sslmode = SslMode::Allow;
  EXPECT_FALSE(server_tls_differs(settings_, changed));
  changed.server_tls_protocols = {"tlsv1.3"};
  EXPECT_TRUE(server_tls_differs(settings_, changed));
}

}  // namespace
}  // namespace cistern
