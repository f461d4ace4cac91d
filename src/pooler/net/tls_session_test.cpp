#include "pooler/net/tls_session.h"

#include "pooler/net/test_support.h"

namespace cistern {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Tls : public CertifiedTest {
 protected:
  void start(std::string_view host = "db.test") {
    acceptor_ = TlsSession::accept(*TlsContext::for_clients(settings_).value());
    connector_ = TlsSession::connect(*TlsContext::for_servers(settings_).value(), host);
  }

  // The first error at either end, or "".
  std::string shake_hands(std::string_view host = "db.test") {
    start(host);
    Buffer wire;
    int done = 0;
    for (flights_ = 0; done < 2 && flights_ < 10; ++flights_) {
      Buffer out;
      const auto step = (flights_ % 2 == 0 ? connector_ : acceptor_)->handshake(wire.view(), out);
      if (!step) return step.error();
      if (*step == TlsSession::Handshake::Done) ++done;
      wire.swap(out);
    }
    return done == 2 ? "" : "no end";
  }

  std::unique_ptr<TlsSession> acceptor_;
  std::unique_ptr<TlsSession> connector_;
  int flights_ = 0;
};

TEST_F(Tls, AgreesOnModernDefaultsInOneRoundTrip) {
  ASSERT_EQ(shake_hands(), "");
  EXPECT_EQ(flights_, 4);  // the last is empty
  for (const TlsSession* session : {acceptor_.get(), connector_.get()}) {
    // The group is the system's choice.
    EXPECT_THAT(session->description(), StartsWith("TLSv1.3/TLS_AES_256_GCM_SHA384/ECDH="));
    EXPECT_TRUE(session->alpn_negotiated());
  }
}

TEST_F(Tls, CarriesBytesHoweverTheyAreSplit) {
  ASSERT_EQ(shake_hands(), "");
  std::string message;
  for (int i = 0; message.size() < 40'000; ++i) message += std::to_string(i);
  for (const std::size_t piece : {1, 7, 16'400, 100'000}) {
    Buffer sealed;
    Buffer plain;
    ASSERT_EQ(connector_->encrypt(message, sealed), Cipher::Status::Open);
    for (std::size_t at = 0; at < sealed.size(); at += piece) {
      ASSERT_EQ(acceptor_->decrypt(sealed.view().substr(at, piece), plain), Cipher::Status::Open);
    }
    EXPECT_TRUE(plain.view() == message) << piece;
  }
}

TEST_F(Tls, KeepsBytesThatFollowTheHandshake) {
  start();
  Buffer hello;
  Buffer answer;
  Buffer finished;
  ASSERT_TRUE(connector_->handshake({}, hello));
  ASSERT_TRUE(acceptor_->handshake(hello.view(), answer));
  ASSERT_EQ(connector_->handshake(answer.view(), finished), TlsSession::Handshake::Done);
  connector_->encrypt("startup", finished);

  Buffer tickets;
  Buffer plain;
  ASSERT_EQ(acceptor_->handshake(finished.view(), tickets), TlsSession::Handshake::Done);
  EXPECT_TRUE(tickets.empty());
  EXPECT_EQ(acceptor_->decrypt({}, plain), Cipher::Status::Open);
  EXPECT_EQ(plain.view(), "startup");
}

TEST_F(Tls, DeliversWhatCameBeforeTheClose) {
  ASSERT_EQ(shake_hands(), "");
  Buffer sealed;
  Buffer plain;
  acceptor_->encrypt("bye", sealed);
  acceptor_->close_notify(sealed);
  EXPECT_EQ(connector_->decrypt(sealed.view(), plain), Cipher::Status::Closed);
  EXPECT_EQ(plain.view(), "bye");
}

TEST_F(Tls, FailsForGoodOnADamagedRecord) {
  ASSERT_EQ(shake_hands(), "");
  Buffer sealed;
  Buffer plain;
  connector_->encrypt("select 1", sealed);
  sealed.data()[8] ^= 1;
  EXPECT_EQ(acceptor_->decrypt(sealed.view(), plain), Cipher::Status::Failed);
  EXPECT_TRUE(plain.empty());
  EXPECT_THAT(acceptor_->failure(), HasSubstr("bad record mac"));
  EXPECT_EQ(acceptor_->encrypt("reply", sealed), Cipher::Status::Failed);
}

TEST_F(Tls, RefusesClearTextAsAHandshake) {
  start();
  Buffer out;
  EXPECT_FALSE(acceptor_->handshake("select 1 from somewhere", out));
}

TEST_F(Tls, VerifyFullChecksTheName) {
  serve_as("ignored.test", "DNS:*.db.test,IP:127.0.0.1,IP:::1");
  for (const char* host : {"a.db.test", "A.DB.test.", "127.0.0.1", "::1"}) {
    EXPECT_EQ(shake_hands(host), "") << host;
  }
  for (const char* host : {"ignored.test", "a.b.db.test", "db.test", ".db.test", ""}) {
    EXPECT_EQ(shake_hands(host), "certificate verify failed: hostname mismatch") << host;
  }
  EXPECT_EQ(shake_hands("127.0.0.2"), "certificate verify failed: IP address mismatch");
  settings_.server_tls_sslmode = SslMode::VerifyCa;
  EXPECT_EQ(shake_hands("other.test"), "");
}

TEST_F(Tls, AnAddressMayBeTheCommonNameIfNoneIsListed) {
  serve_as("127.0.0.1");
  EXPECT_EQ(shake_hands("127.0.0.1"), "");
  EXPECT_NE(shake_hands("127.0.0.2"), "");
  serve_as("127.0.0.1", "IP:127.0.0.2");
  EXPECT_NE(shake_hands("127.0.0.1"), "");
}

TEST_F(Tls, SendsOnlyNamesAsSni) {
  for (const std::string_view host : {"db.test", "127.0.0.1"}) {
    start(host);
    Buffer hello;
    ASSERT_TRUE(connector_->handshake({}, hello));
    EXPECT_EQ(hello.view().contains(host), host == "db.test");
  }
}

TEST_F(Tls, OnlyTheVerifyModesCheckAServersAuthority) {
  settings_.server_tls_ca_file = TestCertificate(folder_ + "/other", "Other").cert_file;
  settings_.server_tls_sslmode = SslMode::VerifyCa;
  EXPECT_THAT(shake_hands(), StartsWith("certificate verify failed"));
  settings_.server_tls_sslmode = SslMode::Require;
  EXPECT_EQ(shake_hands(), "");
}

TEST_F(Tls, VerifyModesDemandAGoodClientCertificate) {
  settings_.client_tls_sslmode = SslMode::VerifyCa;
  EXPECT_EQ(shake_hands(), "peer did not return a certificate");
  const TestCertificate impostor(folder_ + "/other", "Authority");
  connect_as("alice", &impostor);
  EXPECT_THAT(shake_hands(), StartsWith("certificate verify failed"));
  connect_as("alice", authority_.get());
  ASSERT_EQ(shake_hands(), "");
  EXPECT_EQ(acceptor_->peer_common_name(), "alice");
}

TEST_F(Tls, OtherModesAdmitAnyClientButNameOnlyTheVerified) {
  const auto name_seen = [&] {
    EXPECT_EQ(shake_hands(), "");
    return acceptor_->peer_common_name();
  };
  EXPECT_EQ(name_seen(), std::nullopt);
  const TestCertificate impostor(folder_ + "/other", "Authority");
  connect_as("alice", &impostor);
  EXPECT_EQ(name_seen(), std::nullopt);
  connect_as("alice", nullptr);
  EXPECT_EQ(name_seen(), std::nullopt);
  connect_as(std::string_view("alice\0bob", 9), authority_.get());
  EXPECT_EQ(name_seen(), std::nullopt);
  connect_as("zoë", authority_.get());
  EXPECT_EQ(name_seen(), "zoë");
}

TEST_F(Tls, BothEndsBindToTheAcceptorsCertificate) {
  const TestCertificate served = serve_as("db.test");
  connect_as("alice", authority_.get());
  ASSERT_EQ(shake_hands(), "");
  std::string hash(32, '\0');
  X509_digest(served.certificate.get(), EVP_sha256(), reinterpret_cast<unsigned char*>(hash.data()),
              nullptr);
  EXPECT_EQ(acceptor_->server_end_point(), hash);
  EXPECT_EQ(connector_->server_end_point(), hash);
}

TEST_F(Tls, FollowsTheProtocolCipherAndCurveSettings) {
  const auto agreed = [&] {
    const std::string error = shake_hands();
    return error.empty() ? acceptor_->description() : error;
  };
  settings_.client_tls_ecdhcurve = "prime256v1";
  settings_.client_tls_ciphers = "ECDHE-ECDSA-AES128-GCM-SHA256:TLS_AES_128_GCM_SHA256";
  EXPECT_EQ(agreed(), "TLSv1.3/TLS_AES_128_GCM_SHA256/ECDH=prime256v1");
  settings_.client_tls_protocols = {"tlsv1.2"};
  EXPECT_EQ(agreed(), "TLSv1.2/ECDHE-ECDSA-AES128-GCM-SHA256/ECDH=prime256v1");
  settings_.server_tls_protocols = {"tlsv1.3"};
  EXPECT_EQ(agreed(), "unsupported protocol");
  settings_.client_tls_protocols = {"all"};
  settings_.client_tls13_ciphers = "TLS_CHACHA20_POLY1305_SHA256";
  settings_.client_tls_ecdhcurve = "secp384r1";
  EXPECT_EQ(agreed(), "TLSv1.3/TLS_CHACHA20_POLY1305_SHA256/ECDH=secp384r1");
}

TEST_F(Tls, OffersTheNewestVersionsOfAListWithAGap) {
  settings_.server_tls_protocols = {"tlsv1.0", "secure"};
  ASSERT_EQ(shake_hands(), "");
  EXPECT_THAT(acceptor_->description(), StartsWith("TLSv1.3/"));
  settings_.client_tls_protocols = {"tlsv1.0", "tlsv1.2"};
  ASSERT_EQ(shake_hands(), "");
  EXPECT_THAT(acceptor_->description(), StartsWith("TLSv1.2/"));
}

}  // namespace
}  // namespace cistern
