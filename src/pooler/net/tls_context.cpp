#include "pooler/net/tls_context.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "pooler/config/text.h"
#include "pooler/log/log.h"
#include "pooler/net/tls_error.h"

namespace cistern {
namespace {

using TlsSetup = std::expected<void, std::string>;

// In ALPN's encoding, with the length first.
constexpr std::array<unsigned char, 11> kAlpnList{10,  'p', 'o', 's', 't', 'g',
                                                  'r', 'e', 's', 'q', 'l'};

// The settings that both sides have.
struct TlsSide {
  std::string_view prefix;
  SslMode mode;
  std::string key_file;
  std::string cert_file;
  std::string ca_file;
  Settings::List protocols;
  std::string ciphers;
  std::string tls13_ciphers;

  bool verifies() const { return mode >= SslMode::VerifyCa; }
};

TlsSide client_side(const Settings& s) {
  return {"client",
          s.client_tls_sslmode,
          s.client_tls_key_file,
          s.client_tls_cert_file,
          s.client_tls_ca_file,
          s.client_tls_protocols,
          s.client_tls_ciphers,
          s.client_tls13_ciphers};
}

TlsSide server_side(const Settings& s) {
  return {"server",
          s.server_tls_sslmode,
          s.server_tls_key_file,
          s.server_tls_cert_file,
          s.server_tls_ca_file,
          s.server_tls_protocols,
          s.server_tls_ciphers,
          s.server_tls13_ciphers};
}

// Adds OpenSSL's reason.
template <typename... Args>
std::unexpected<std::string> setup_failure(fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(fmt::format(format, std::forward<Args>(args)...) + ": " +
                         describe_tls_error(take_tls_error()));
}

void set_protocols(SSL_CTX* context, const TlsSide& side) {
  const Settings::List& words = side.protocols;
  struct Version {
    std::string_view name;
    int number;
    std::uint64_t off;
  };
  constexpr std::array<Version, 4> kVersions{{{"tlsv1.0", TLS1_VERSION, SSL_OP_NO_TLSv1},
                                              {"tlsv1.1", TLS1_1_VERSION, SSL_OP_NO_TLSv1_1},
                                              {"tlsv1.2", TLS1_2_VERSION, SSL_OP_NO_TLSv1_2},
                                              {"tlsv1.3", TLS1_3_VERSION, SSL_OP_NO_TLSv1_3}}};
  const auto has = [&](std::string_view word) { return std::ranges::count(words, word) > 0; };
  const bool all = has("all") || has("legacy");
  const bool secure = words.empty() || has("secure") || has("default");
  SSL_CTX_set_min_proto_version(context, TLS1_VERSION);
  const bool connects = side.prefix == "server";
  bool newer_allowed = false;
  for (const Version& version : kVersions | std::views::reverse) {
    const bool allowed = all || has(version.name) || (secure && version.number >= TLS1_2_VERSION);
    if (!allowed) SSL_CTX_set_options(context, version.off);
    // The side that connects can offer only one unbroken range, and OpenSSL would take the oldest.
    if (connects && newer_allowed && !allowed) {
      SSL_CTX_set_min_proto_version(context, version.number + 1);
      return;
    }
    newer_allowed |= allowed;
  }
}

// In OpenSSL's syntax; empty for the system's own choice.
std::string cipher_list(const std::string& setting) {
  const std::string word = text::to_lower(setting);
  if (word == "default" || word == "secure" || word == "fast" || word == "normal") return {};
  if (word == "all") return "ALL:!aNULL:!eNULL";
  return setting;
}

std::string tls13_suites(const TlsSide& side) {
  if (!side.tls13_ciphers.empty()) return side.tls13_ciphers;
  std::string suites;
  for (const std::string_view name : text::split(side.ciphers, ':')) {
    if (!name.starts_with("TLS_AES_") && !name.starts_with("TLS_CHACHA20_")) continue;
    if (!suites.empty()) suites += ':';
    suites += name;
  }
  return suites;
}

TlsSetup set_ciphers(SSL_CTX* context, const TlsSide& side) {
  const std::string list = cipher_list(side.ciphers);
  if (!list.empty() && SSL_CTX_set_cipher_list(context, list.c_str()) != 1) {
    return setup_failure("failed to set the ciphers in {}_tls_ciphers", side.prefix);
  }
  const std::string suites = tls13_suites(side);
  if (!suites.empty() && SSL_CTX_set_ciphersuites(context, suites.c_str()) != 1) {
    return setup_failure("failed to set the TLSv1.3 cipher suites in {}_tls13_ciphers",
                         side.prefix);
  }
  return {};
}

// A lone certificate gets its intermediates from the CA file. OpenSSL would look for them at every
// handshake; this does it once.
void complete_chain(SSL_CTX* context) {
  STACK_OF(X509)* chain = nullptr;
  SSL_CTX_get0_chain_certs(context, static_cast<void*>(&chain));
  if (sk_X509_num(chain) <= 0) {
    SSL_CTX_build_cert_chain(context, SSL_BUILD_CHAIN_FLAG_IGNORE_ERROR);
    ERR_clear_error();
  }
  SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
}

TlsSetup load_identity(SSL_CTX* context, const TlsSide& side) {
  if (side.cert_file.empty()) {
    if (!side.key_file.empty()) {
      log_warning("{0}_tls_key_file is unused without {0}_tls_cert_file", side.prefix);
    }
    return {};
  }
  if (SSL_CTX_use_certificate_chain_file(context, side.cert_file.c_str()) != 1) {
    return setup_failure("cannot load {}_tls_cert_file {}", side.prefix, side.cert_file);
  }

  // OpenSSL's own callback would prompt on the terminal.
  bool wants_passphrase = false;
  SSL_CTX_set_default_passwd_cb_userdata(context, &wants_passphrase);
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void* asked) {
    if (asked != nullptr) *static_cast<bool*>(asked) = true;
    return -1;
  });
  const std::string& key_file = side.key_file.empty() ? side.cert_file : side.key_file;
  const bool loaded = SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) == 1;
  SSL_CTX_set_default_passwd_cb_userdata(context, nullptr);

  const bool matches = loaded && SSL_CTX_check_private_key(context) == 1;
  if (matches) {
    complete_chain(context);
    return {};
  }
  const unsigned long error = take_tls_error();
  std::string why = "it holds no private key in PEM format";
  if (wants_passphrase) {
    why = "a key with a passphrase is not supported";
  } else if (loaded || ERR_GET_LIB(error) == ERR_LIB_X509) {
    why = "it is not the key of " + side.cert_file;
  } else if (ERR_SYSTEM_ERROR(error)) {
    why = describe_tls_error(error);
  }
  return std::unexpected(
      fmt::format("cannot load {}_tls_key_file {}: {}", side.prefix, key_file, why));
}

TlsSetup set_up_side(SSL_CTX* context, const TlsSide& side) {
  if (context == nullptr) return setup_failure("cannot create a TLS context");
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_NO_COMPRESSION);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  set_protocols(context, side);
  if (TlsSetup set = set_ciphers(context, side); !set) return set;
  if (!side.ca_file.empty() && SSL_CTX_load_verify_file(context, side.ca_file.c_str()) != 1) {
    return setup_failure("cannot load {}_tls_ca_file {}", side.prefix, side.ca_file);
  }
  return load_identity(context, side);
}

TlsSetup set_key_exchange(SSL_CTX* context, const Settings& settings) {
  if (settings.client_tls_dheparams != "none") SSL_CTX_set_dh_auto(context, 1);
  const std::string& curve = settings.client_tls_ecdhcurve;
  if (text::equal_ignoring_case(curve, "none")) {
    const std::string list = cipher_list(settings.client_tls_ciphers);
    const std::string rest = (list.empty() ? "DEFAULT" : list) + ":!kECDHE";
    if (SSL_CTX_set_cipher_list(context, rest.c_str()) != 1) {
      return setup_failure("client_tls_ecdhcurve = none leaves none of client_tls_ciphers");
    }
  } else if (!curve.empty() && !text::equal_ignoring_case(curve, "auto") &&
             SSL_CTX_set1_groups_list(context, curve.c_str()) != 1) {
    ERR_clear_error();
    return std::unexpected(fmt::format("client_tls_ecdhcurve: unknown curve \"{}\"", curve));
  }
  return {};
}

int select_alpn(SSL*, const unsigned char** chosen, unsigned char* chosen_size,
                const unsigned char* offered, unsigned offered_size, void*) {
  const int outcome =
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size, kAlpnList.data(),
                            kAlpnList.size(), offered, offered_size);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

void ask_for_client_certificates(SSL_CTX* context, const TlsSide& side) {
  SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(side.ca_file.c_str()));
  if (side.verifies()) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  } else {
    // An HBA line may still say `cert`. Any certificate gets through, but its verdict is kept, and
    // only a good one has a peer_common_name().
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
  }
}

bool lists_ip_addresses(const X509* certificate) {
  auto* names = static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr));
  bool found = false;
  for (int i = 0; i < sk_GENERAL_NAME_num(names); ++i) {
    found |= sk_GENERAL_NAME_value(names, i)->type == GEN_IPADD;
  }
  GENERAL_NAMES_free(names);
  return found;
}

// As libpq does, accepts an address written as the certificate's name if it lists no addresses.
int verify_server(int good, X509_STORE_CTX* store) {
  if (good == 1 || X509_STORE_CTX_get_error(store) != X509_V_ERR_IP_ADDRESS_MISMATCH) return good;
  X509* certificate = X509_STORE_CTX_get0_cert(store);
  if (lists_ip_addresses(certificate)) return 0;
  char* address = X509_VERIFY_PARAM_get1_ip_asc(X509_STORE_CTX_get0_param(store));
  constexpr unsigned kFlags = X509_CHECK_FLAG_ALWAYS_CHECK_SUBJECT | X509_CHECK_FLAG_NO_WILDCARDS;
  const bool named = X509_check_host(certificate, address, 0, kFlags, nullptr) == 1;
  OPENSSL_free(address);
  if (named) X509_STORE_CTX_set_error(store, X509_V_OK);
  return named ? 1 : 0;
}

}  // namespace

void TlsContext::Free::operator()(ssl_ctx_st* context) const { SSL_CTX_free(context); }

TlsContext::Result TlsContext::for_clients(const Settings& settings) {
  const TlsSide side = client_side(settings);
  if (side.mode == SslMode::Disable) return nullptr;
  const auto missing = [&](std::string_view setting) {
    return std::unexpected(
        fmt::format("client_tls_sslmode = {} needs {}", keyword(side.mode), setting));
  };
  if (side.cert_file.empty()) return missing("client_tls_key_file and client_tls_cert_file");
  if (side.verifies() && side.ca_file.empty()) return missing("client_tls_ca_file");

  ERR_clear_error();
  SSL_CTX* context = SSL_CTX_new(TLS_server_method());
  std::shared_ptr<const TlsContext> owner(new TlsContext(context, side.mode));
  if (TlsSetup set = set_up_side(context, side); !set) return std::unexpected(set.error());
  if (TlsSetup set = set_key_exchange(context, settings); !set) return std::unexpected(set.error());
  SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
  SSL_CTX_set_alpn_select_cb(context, select_alpn, nullptr);
  if (!side.ca_file.empty()) ask_for_client_certificates(context, side);
  return owner;
}

TlsContext::Result TlsContext::for_servers(const Settings& settings) {
  const TlsSide side = server_side(settings);
  if (side.mode == SslMode::Disable) return nullptr;

  ERR_clear_error();
  SSL_CTX* context = SSL_CTX_new(TLS_client_method());
  std::shared_ptr<const TlsContext> owner(new TlsContext(context, side.mode));
  if (TlsSetup set = set_up_side(context, side); !set) return std::unexpected(set.error());
  SSL_CTX_set_alpn_protos(context, kAlpnList.data(), kAlpnList.size());
  if (side.verifies()) {
    if (side.ca_file.empty()) SSL_CTX_set_default_verify_paths(context);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, verify_server);
  }
  return owner;
}

std::optional<std::time_t> TlsContext::expires_at() const {
  const X509* certificate = SSL_CTX_get0_certificate(get());
  std::tm end{};
  if (certificate == nullptr || ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end) != 1)
    return std::nullopt;
  return timegm(&end);
}

std::string tls_library_version() { return OpenSSL_version(OPENSSL_VERSION); }

}  // namespace cistern
