#include "pooler/external_auth/external_auth.h"

#ifdef CISTERN_HAVE_LDAP

#include <fmt/core.h>
#include <ldap.h>
#include <poll.h>

#include <cerrno>
#include <memory>
#include <mutex>

#include "pooler/external_auth/ldap_names.h"

namespace cistern {
namespace {

struct LdapRelease {
  void operator()(LDAP* connection) const { ldap_unbind_ext_s(connection, nullptr, nullptr); }
  void operator()(LDAPMessage* message) const { ldap_msgfree(message); }
  void operator()(char* text) const { ldap_memfree(text); }
};
template <typename T>
using LdapOwned = std::unique_ptr<T, LdapRelease>;

std::unexpected<std::string> ldap_failure(std::string_view step, int code) {
  return std::unexpected(fmt::format("LDAP {} failed: {}", step, ldap_err2string(code)));
}

// libldap built on GnuTLS ignores its timeouts during a TLS handshake: it spins on read() for as
// long as the server is silent. This adds a layer under TLS that sleeps instead, up to a limit.
// It must outlive the connection.
class LdapReadLimit {
 public:
  explicit LdapReadLimit(std::chrono::milliseconds limit) : limit_(limit) {}
  LdapReadLimit(const LdapReadLimit&) = delete;
  LdapReadLimit& operator=(const LdapReadLimit&) = delete;

  const ldap_conncb* callbacks() const { return &callbacks_; }

 private:
  static int on_connect(LDAP*, Sockbuf* socket, LDAPURLDesc*, sockaddr*, ldap_conncb* callbacks) {
    static Sockbuf_IO layer{
        .sbi_setup =
            [](Sockbuf_IO_Desc* io, void* self) {
              io->sbiod_pvt = self;
              return 0;
            },
        .sbi_ctrl = [](Sockbuf_IO_Desc* io, int option,
                       void* value) { return LBER_SBIOD_CTRL_NEXT(io, option, value); },
        .sbi_read = wait_and_read,
        .sbi_write = [](Sockbuf_IO_Desc* io, void* data,
                        ber_len_t size) { return LBER_SBIOD_WRITE_NEXT(io, data, size); },
    };
    return ber_sockbuf_add_io(socket, &layer, LBER_SBIOD_LEVEL_TRANSPORT - 1, callbacks->lc_arg);
  }

  static ber_slen_t wait_and_read(Sockbuf_IO_Desc* io, void* data, ber_len_t size) {
    const auto limit = static_cast<const LdapReadLimit*>(io->sbiod_pvt)->limit_;
    pollfd readable{.events = POLLIN};
    ber_sockbuf_ctrl(io->sbiod_sb, LBER_SB_OPT_GET_FD, &readable.fd);
    const int ready = poll(&readable, 1, static_cast<int>(limit.count()));
    if (ready == 0) errno = ETIMEDOUT;
    return ready > 0 ? LBER_SBIOD_READ_NEXT(io, data, size) : -1;
  }

  std::chrono::milliseconds limit_;
  ldap_conncb callbacks_{on_connect, [](LDAP*, Sockbuf*, ldap_conncb*) {}, this};
};

std::expected<LdapOwned<LDAP>, std::string> ldap_connect_to(const LdapOptions& options,
                                                            std::chrono::seconds timeout,
                                                            const LdapReadLimit& read_limit) {
  // libldap sets up its global state on first use, which is not safe from two threads at once.
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    int version = 0;
    ldap_get_option(nullptr, LDAP_OPT_PROTOCOL_VERSION, &version);
  });

  LDAP* handle = nullptr;
  const int code = ldap_initialize(&handle, ldap_server_uris(options).c_str());
  if (code != LDAP_SUCCESS) return ldap_failure("set-up", code);
  LdapOwned<LDAP> connection(handle);

  const int version = LDAP_VERSION3;
  const timeval limit{.tv_sec = timeout.count()};
  const std::pair<int, const void*> settings[] = {
      {LDAP_OPT_PROTOCOL_VERSION, &version},
      {LDAP_OPT_NETWORK_TIMEOUT, &limit},
      {LDAP_OPT_TIMEOUT, &limit},
      {LDAP_OPT_CONNECT_CB, read_limit.callbacks()},
      {LDAP_OPT_RESTART, LDAP_OPT_ON},     // after a signal
      {LDAP_OPT_REFERRALS, LDAP_OPT_OFF},  // only the configured servers are asked
  };
  for (const auto& [option, value] : settings) {
    if (ldap_set_option(handle, option, value) != LDAP_OPT_SUCCESS) {
      return ldap_failure("set-up", LDAP_PARAM_ERROR);
    }
  }
  if (options.start_tls) {
    const int started = ldap_start_tls_s(handle, nullptr, nullptr);
    if (started != LDAP_SUCCESS) return ldap_failure("StartTLS", started);
  }
  return connection;
}

int ldap_bind_as(LDAP* connection, const std::string& name, std::string_view password) {
  std::string secret(password);
  berval credentials{.bv_len = secret.size(), .bv_val = secret.data()};
  return ldap_sasl_bind_s(connection, name.c_str(), LDAP_SASL_SIMPLE, &credentials, nullptr,
                          nullptr, nullptr);
}

int ldap_scope_code(LdapScope scope) {
  switch (scope) {
    case LdapScope::Base: return LDAP_SCOPE_BASE;
    case LdapScope::OneLevel: return LDAP_SCOPE_ONELEVEL;
    case LdapScope::Subtree: break;
  }
  return LDAP_SCOPE_SUBTREE;
}

// The DN of the one entry that is the user's.
std::expected<std::string, std::string> ldap_find_user(LDAP* connection, const LdapOptions& options,
                                                       std::string_view user) {
  int code = ldap_bind_as(connection, options.bind_dn, options.bind_password);
  if (code != LDAP_SUCCESS) return ldap_failure("bind for the search", code);

  char no_attributes[] = LDAP_NO_ATTRS;
  char* attributes[] = {no_attributes, nullptr};
  constexpr int kEnoughToSeeDuplicates = 2;
  LDAPMessage* message = nullptr;
  code = ldap_search_ext_s(connection, options.base_dn.c_str(), ldap_scope_code(options.scope),
                           ldap_search_filter(options, user).c_str(), attributes, 0, nullptr,
                           nullptr, nullptr, kEnoughToSeeDuplicates, &message);
  const LdapOwned<LDAPMessage> result(message);
  const int count = message ? ldap_count_entries(connection, message) : 0;
  if (count > 1) return std::unexpected("LDAP search found more than one entry for the user");
  if (code != LDAP_SUCCESS) return ldap_failure("search", code);
  if (count != 1) return std::unexpected("LDAP search found no entry for the user");

  const LdapOwned<char> name(ldap_get_dn(connection, ldap_first_entry(connection, message)));
  if (!name || *name == '\0') return std::unexpected("LDAP search found an entry with no DN");
  return name.get();
}

}  // namespace

bool ldap_available() { return true; }

ExternalVerdict check_ldap(const LdapOptions& options, std::string_view user,
                           std::string_view password, std::chrono::seconds timeout) {
  // A directory would take either for an anonymous bind, and report success.
  if (password.empty()) return std::unexpected("the password is empty");
  if (user.empty()) return std::unexpected("the user name is empty");
  // libldap would fall back to a default server.
  if (options.servers.empty()) return std::unexpected("no LDAP server is configured");

  LdapReadLimit read_limit(timeout);
  const auto connection = ldap_connect_to(options, timeout, read_limit);
  if (!connection) return std::unexpected(connection.error());
  const auto name = options.searches() ? ldap_find_user(connection->get(), options, user)
                                       : ldap_bind_name(options, user);
  if (!name) return std::unexpected(name.error());
  const int code = ldap_bind_as(connection->get(), *name, password);
  if (code != LDAP_SUCCESS) return ldap_failure("bind", code);
  return {};
}

}  // namespace cistern

#else

namespace cistern {

bool ldap_available() { return false; }

ExternalVerdict check_ldap(const LdapOptions&, std::string_view, std::string_view,
                           std::chrono::seconds) {
  return std::unexpected("this build has no LDAP support");
}

}  // namespace cistern

#endif
