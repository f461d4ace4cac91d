#pragma once

#include <gmock/gmock.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <string>

#include "pooler/config/scratch_folder.h"
#include "pooler/config/settings.h"
#include "pooler/log/control.h"
#include "pooler/wire/time.h"

// For this folder's tests.
#include "pooler/net/socket_options.h"

namespace cistern {

inline Time generous_deadline() { return Clock::now() + std::chrono::seconds(60); }

// Gives a test a folder of its own, and settings that point nowhere else.
class NetTest : public testing::Test {
 protected:
  void SetUp() override {
    settings_.unix_socket_dir = folder_;
    settings_.listen_port = 0;
    ASSERT_TRUE(configure_log(settings_, true, 0));
  }

  std::string write_file(const std::string& name, std::string_view text) const {
    return scratch_.write(name, text);
  }

  ScratchFolder scratch_;
  const std::string& folder_ = scratch_.path();
  Settings settings_;
};

// A P-256 key and its certificate, saved as STEM.key and STEM.crt.
struct TestCertificate {
  // With no issuer it is an authority. `alt_names` reads like "DNS:db.test,IP:127.0.0.1".
  TestCertificate(const std::string& stem, std::string_view common_name,
                  const TestCertificate* issuer = nullptr, const char* alt_names = nullptr)
      : key_file(stem + ".key"), cert_file(stem + ".crt") {
    X509* cert = certificate.get();
    X509_set_version(cert, X509_VERSION_3);
    X509_gmtime_adj(X509_getm_notBefore(cert), -3600);
    X509_gmtime_adj(X509_getm_notAfter(cert), 3600);
    X509_set_pubkey(cert, key.get());
    X509_NAME_add_entry_by_NID(X509_get_subject_name(cert), NID_commonName, MBSTRING_UTF8,
                               reinterpret_cast<const unsigned char*>(common_name.data()),
                               common_name.size(), -1, 0);
    if (issuer == nullptr) extend(NID_basic_constraints, "critical,CA:TRUE");
    if (alt_names != nullptr) extend(NID_subject_alt_name, alt_names);
    const TestCertificate& signer = issuer != nullptr ? *issuer : *this;
    X509_set_issuer_name(cert, X509_get_subject_name(signer.certificate.get()));
    X509_sign(cert, signer.key.get(), EVP_sha256());

    PEM_write_bio_X509(create(cert_file).get(), cert);
    save_key();
  }

  void save_key(const std::string& passphrase = "") const {
    PEM_write_bio_PrivateKey(create(key_file).get(), key.get(),
                             passphrase.empty() ? nullptr : EVP_aes_128_cbc(),
                             reinterpret_cast<const unsigned char*>(passphrase.data()),
                             passphrase.size(), nullptr, nullptr);
  }

  std::string key_file;
  std::string cert_file;
  std::shared_ptr<EVP_PKEY> key{EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free};
  std::shared_ptr<X509> certificate{X509_new(), X509_free};

 private:
  static std::shared_ptr<BIO> create(const std::string& path) {
    return {BIO_new_file(path.c_str(), "w"), BIO_free};
  }

  void extend(int nid, const char* value) const {
    X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, nullptr, nid, value);
    X509_add_ext(certificate.get(), extension, -1);
    X509_EXTENSION_free(extension);
  }
};

// Sets both sides up so that each can verify the other, with the accepting side as db.test.
class CertifiedTest : public NetTest {
 protected:
  void SetUp() override {
    NetTest::SetUp();
    authority_ = std::make_unique<TestCertificate>(folder_ + "/ca", "Authority");
    settings_.client_tls_sslmode = SslMode::Require;
    settings_.server_tls_sslmode = SslMode::VerifyFull;
    settings_.client_tls_ca_file = settings_.server_tls_ca_file = authority_->cert_file;
    serve_as("db.test");
  }

  TestCertificate serve_as(std::string_view name, const char* alt_names = nullptr) {
    TestCertificate made(folder_ + "/acceptor", name, authority_.get(), alt_names);
    settings_.client_tls_key_file = made.key_file;
    settings_.client_tls_cert_file = made.cert_file;
    return made;
  }

  void connect_as(std::string_view name, const TestCertificate* issuer) {
    const TestCertificate made(folder_ + "/connector", name, issuer);
    settings_.server_tls_key_file = made.key_file;
    settings_.server_tls_cert_file = made.cert_file;
  }

  std::unique_ptr<TestCertificate> authority_;
};

}  // namespace cistern
