#include "pooler/net/tls_session.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <new>

#include "pooler/net/tls_error.h"
#include "pooler/wire/address.h"

namespace cistern {

// A BIO that reads the caller's bytes where they lie, and writes straight into the caller's buffer.
class TlsSession::Transport {
 public:
  static Transport& of(BIO* bio) { return *static_cast<Transport*>(BIO_get_data(bio)); }

  static int read(BIO* bio, char* into, std::size_t room, std::size_t* count) {
    std::string_view& in = of(bio).in_;
    BIO_clear_retry_flags(bio);
    if (in.empty()) {
      BIO_set_retry_read(bio);
      return 0;
    }
    *count = in.copy(into, room);
    in.remove_prefix(*count);
    return 1;
  }

  static int write(BIO* bio, const char* bytes, std::size_t size, std::size_t* count) {
    of(bio).out_.append({bytes, size});
    *count = size;
    return 1;
  }

  static long control(BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1 : 0; }

  static const BIO_METHOD* method() {
    static const BIO_METHOD* const method = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "buffers");
      BIO_meth_set_read_ex(made, read);
      BIO_meth_set_write_ex(made, write);
      BIO_meth_set_ctrl(made, control);
      return made;
    }();
    return method;
  }

  // Readies the session for calls into OpenSSL, for as long as this lives.
  Transport(TlsSession& session, std::string_view in, Buffer& out)
      : bio_(SSL_get_rbio(session.ssl_)), in_(in), out_(out) {
    BIO_set_data(bio_, this);
    take_tls_error();  // another connection's leftover would be read as ours
  }
  Transport(const Transport&) = delete;
  ~Transport() { BIO_set_data(bio_, nullptr); }

  // What OpenSSL has yet to read.
  std::string_view unread() const { return in_; }

 private:
  BIO* bio_;
  mutable std::string_view in_;  // OpenSSL's calls consume it
  Buffer& out_;
};

TlsSession::TlsSession(const TlsContext& context) : ssl_(SSL_new(context.get())) {
  BIO* bio = ssl_ != nullptr ? BIO_new(Transport::method()) : nullptr;
  if (bio == nullptr) {
    SSL_free(ssl_);
    throw std::bad_alloc();
  }
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_, bio, bio);
}

TlsSession::~TlsSession() { SSL_free(ssl_); }

std::unique_ptr<TlsSession> TlsSession::accept(const TlsContext& context) {
  std::unique_ptr<TlsSession> session(new TlsSession(context));
  SSL_set_accept_state(session->ssl_);
  return session;
}

std::unique_ptr<TlsSession> TlsSession::connect(const TlsContext& context, std::string_view host) {
  std::unique_ptr<TlsSession> session(new TlsSession(context));
  SSL* ssl = session->ssl_;
  SSL_set_connect_state(ssl);

  if (host.ends_with('.')) host.remove_suffix(1);  // neither SNI nor certificates have the root
  const std::string name(host);
  const std::optional<Address> address = Address::parse(host, 0);
  if (!address && !name.empty()) SSL_set_tlsext_host_name(ssl, name.c_str());
  if (context.mode() != SslMode::VerifyFull) return session;

  X509_VERIFY_PARAM* checks = SSL_get0_param(ssl);
  X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  // OpenSSL takes an empty name as "check nothing", and a leading dot as "any subdomain".
  const bool checked =
      address
          ? X509_VERIFY_PARAM_set1_ip(checks, address->bytes().data(), address->bytes().size()) == 1
          : !name.empty() && !name.starts_with('.') &&
                X509_VERIFY_PARAM_set1_host(checks, name.data(), name.size()) == 1;
  if (!checked) {
    ERR_clear_error();
    SSL_set_verify_result(ssl, X509_V_ERR_HOSTNAME_MISMATCH);
    session->error_ = ERR_PACK(ERR_LIB_SSL, 0, SSL_R_CERTIFICATE_VERIFY_FAILED);
    session->status_ = Status::Failed;
  }
  return session;
}

std::expected<TlsSession::Handshake, std::string> TlsSession::handshake(std::string_view in,
                                                                        Buffer& out) {
  if (status_ == Status::Failed) return std::unexpected(failure());
  const Transport transport(*this, in, out);
  const int result = SSL_do_handshake(ssl_);
  if (result == 1) {
    unread_.append(transport.unread());
    return Handshake::Done;
  }
  if (SSL_get_error(ssl_, result) == SSL_ERROR_WANT_READ) return Handshake::InProgress;
  fail();
  return std::unexpected(failure());
}

Cipher::Status TlsSession::decrypt(std::string_view sealed, Buffer& plain) {
  Buffer earlier;
  if (!unread_.empty()) {
    earlier.swap(unread_);
    earlier.append(sealed);
    sealed = earlier.view();
  }
  const Transport transport(*this, sealed, unsent_);
  read_records(transport, plain);
  // Each refused renegotiation queues an alert, and a peer could ask for ever.
  constexpr std::size_t kMaxUnsent = 4096;
  if (unsent_.size() > kMaxUnsent) fail();
  return status_;
}

// Stops without a last failing read, for which OpenSSL would allocate its record buffer again.
void TlsSession::read_records(const Transport& transport, Buffer& plain) {
  while (status_ == Status::Open) {
    const std::size_t room = transport.unread().size() + SSL_pending(ssl_);
    if (room == 0) return;
    std::size_t count = 0;
    const int result = SSL_read_ex(ssl_, plain.reserve(room), room, &count);
    plain.commit(count);
    if (result == 1) continue;
    switch (SSL_get_error(ssl_, result)) {
      case SSL_ERROR_WANT_READ: return;
      case SSL_ERROR_ZERO_RETURN: status_ = Status::Closed; break;
      default: fail();
    }
  }
}

Cipher::Status TlsSession::encrypt(std::string_view plain, Buffer& sealed) {
  sealed.append(unsent_.view());
  unsent_.clear();
  if (status_ == Status::Failed) return status_;
  if (plain.empty()) return Status::Open;

  // One reservation for all the records. An AEAD record adds at most 29 bytes to 16 kB.
  sealed.reserve(plain.size() + plain.size() / 512 + 32);
  const Transport transport(*this, {}, sealed);
  std::size_t count = 0;
  if (SSL_write_ex(ssl_, plain.data(), plain.size(), &count) == 1) return Status::Open;
  fail();
  return status_;
}

void TlsSession::close_notify(Buffer& sealed) {
  if (encrypt({}, sealed) == Status::Failed) return;
  const Transport transport(*this, {}, sealed);
  SSL_shutdown(ssl_);
  take_tls_error();
}

void TlsSession::fail() {
  error_ = take_tls_error();
  status_ = Status::Failed;
}

std::string TlsSession::failure() const {
  std::string reason = describe_tls_error(error_);
  if (ERR_GET_LIB(error_) == ERR_LIB_SSL &&
      ERR_GET_REASON(error_) != SSL_R_CERTIFICATE_VERIFY_FAILED) {
    return reason;
  }
  // A bad signature queues the arithmetic's error first, which would hide the verdict.
  const long verdict = SSL_get_verify_result(ssl_);
  if (verdict == X509_V_OK || SSL_is_init_finished(ssl_) == 1) return reason;
  return fmt::format("certificate verify failed: {}", X509_verify_cert_error_string(verdict));
}

std::string TlsSession::description() const {
  std::string text = fmt::format("{}/{}", SSL_get_version(ssl_), SSL_get_cipher_name(ssl_));
  const int group = SSL_get_negotiated_group(ssl_);
  if (group == NID_undef) return text;
  // Post-quantum groups have a name only in their provider.
  const bool has_nid = (group & TLSEXT_nid_unknown) == 0;
  if (const char* name = has_nid ? OBJ_nid2sn(group) : SSL_group_to_name(ssl_, group)) {
    text += fmt::format("/ECDH={}", name);
  }
  return text;
}

bool TlsSession::alpn_negotiated() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_, &name, &size);
  return std::string_view(reinterpret_cast<const char*>(name), size) == "postgresql";
}

std::optional<std::string> TlsSession::peer_common_name() const {
  const X509* certificate = SSL_get0_peer_certificate(ssl_);
  if (certificate == nullptr || SSL_get_verify_result(ssl_) != X509_V_OK) return std::nullopt;
  const X509_NAME* subject = X509_get_subject_name(certificate);
  const int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0) {
    return std::nullopt;
  }
  unsigned char* utf8 = nullptr;
  const int size =
      ASN1_STRING_to_UTF8(&utf8, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
  if (size < 0) return std::nullopt;
  std::string name(reinterpret_cast<const char*>(utf8), size);
  OPENSSL_free(utf8);
  if (name.empty() || name.contains('\0')) return std::nullopt;
  return name;
}

// RFC 5929, section 4.1.
std::string TlsSession::server_end_point() const {
  X509* certificate =
      SSL_is_server(ssl_) == 1 ? SSL_get_certificate(ssl_) : SSL_get0_peer_certificate(ssl_);
  int hash = NID_undef;
  if (certificate == nullptr ||
      X509_get_signature_info(certificate, &hash, nullptr, nullptr, nullptr) != 1) {
    return {};
  }
  if (hash == NID_md5 || hash == NID_sha1) hash = NID_sha256;
  const EVP_MD* algorithm = EVP_get_digestbynid(hash);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (algorithm == nullptr || X509_digest(certificate, algorithm, digest.data(), &size) != 1) {
    return {};
  }
  return {reinterpret_cast<const char*>(digest.data()), size};
}

}  // namespace cistern
