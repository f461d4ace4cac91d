#pragma once

#include <ctime>
#include <expected>
#include <memory>
#include <optional>
#include <string>

#include "pooler/config/settings.h"

struct ssl_ctx_st;

namespace cistern {

// The certificates and rules of one side. Immutable, so threads share it; a session needs it only
// while being made.
class TlsContext {
 public:
  // Null when the side's sslmode is disable. PgBouncer logs an error as "TLS setup failed: ...".
  using Result = std::expected<std::shared_ptr<const TlsContext>, std::string>;

  // These read the files that the client_tls_ or server_tls_ settings name.
  static Result for_clients(const Settings& settings);
  static Result for_servers(const Settings& settings);

  SslMode mode() const { return mode_; }
  bool required() const { return mode_ >= SslMode::Require; }
  ssl_ctx_st* get() const { return context_.get(); }
  // The end of our own certificate, if there is one.
  std::optional<std::time_t> expires_at() const;

 private:
  struct Free {
    void operator()(ssl_ctx_st* context) const;
  };

  TlsContext(ssl_ctx_st* context, SslMode mode) : context_(context), mode_(mode) {}

  std::unique_ptr<ssl_ctx_st, Free> context_;
  SslMode mode_;
};

// "OpenSSL 3.0.11 19 Sep 2023"
std::string tls_library_version();

}  // namespace cistern
