#pragma once

#include <sys/types.h>

#include <span>

#include "pooler/config/ldap_options.h"
#include "pooler/environment/server_connection.h"
#include "pooler/io/loop.h"

namespace cistern {

struct PeerCredentials {
  pid_t pid = 0;
  uid_t uid = 0;
  bool is_own_user = false;  // the one that this process runs as
};

// Asks one host for its role and its place in the WAL, over a connection that it keeps.
class HostProbe {
 public:
  virtual ~HostProbe() = default;
  // Whether the next check needs logins. Not while one is running.
  virtual bool needs_login() const = 0;
  // Without a connection it tries `logins`, and then the one that worked last, until one is not
  // rejected. No other work of the pooler's delays it.
  virtual void check(ConfigPtr config, std::vector<DialPlan> logins, HostQuestions questions,
                     Callback<std::expected<HostAnswer, DialError>> done) = 0;
};

// All that the pooler has of time, chance, threads and sockets. runtime/ gives the real ones, and
// simulator/ those of a world that one number decides.
//
// Any thread may call these. A callback runs on any thread, never inside the call that takes it:
// see Loop::callback.
class Environment {
 public:
  virtual ~Environment() = default;

  // Time and chance. A loop has the time at which its pass began, which costs nothing to read.

  virtual Time now() = 0;
  // Since 1970, which processes on other machines agree on. It may jump.
  virtual Duration time_of_day() = 0;
  // Unpredictable, and so fit for salts and cancel keys.
  virtual void fill_random(std::span<char> bytes) = 0;

  // Threads

  virtual Loop& control_loop() = 0;
  virtual std::span<Loop* const> worker_loops() = 0;
  // Whether the CPUs are so busy that workers should gather events; see busy_batching.
  virtual bool is_crowded() = 0;

  // The bytes that this process may use. It reads files.
  virtual std::uint64_t memory_limit() = 0;

  enum class Helper : std::uint8_t {
    Crypto,     // TLS handshakes, PBKDF2
    Directory,  // PAM, LDAP, the system's users
    Catalog,    // reading a large part of one
  };
  virtual void run_aside(Helper helper, Task work) = 0;
  // The work that has been given to a helper, and has yet to end.
  virtual int backlog(Helper helper) = 0;
  // Runs `then` once all earlier lines are in the log, perhaps inside this call.
  virtual void after_logged(Task then) = 0;

  // Clients' sockets

  virtual Address local_address(int socket) = 0;
  // Who is at the other end of a Unix socket.
  virtual std::optional<PeerCredentials> peer_credentials(int socket) = 0;
  // False if the socket has one of the descriptors that are kept for servers and cancels.
  virtual bool may_keep_client(int socket, const Settings& settings) = 0;
  virtual void close(Fd socket) = 0;

  // For helpers alone, as they block or compute. A reason for failing is for the log.

  virtual std::unique_ptr<Tls> accept_tls(const TlsContext& context) = 0;
  virtual std::optional<std::string> user_name(uid_t uid) = 0;
  // By LDAP, or by PAM if `ldap` is null.
  virtual std::expected<void, std::string> check_password(const LdapOptions* ldap,
                                                          std::string_view user,
                                                          std::string_view password,
                                                          std::string_view remote_host) = 0;
  virtual ScramKeyCache& scram_keys() = 0;

  // Servers' sockets

  // Tries each of the host's addresses, and logs every failure.
  virtual void dial(DialPlan plan, Callback<DialResult> done) = 0;
  // `done` is told whether the request has taken effect within cancel_wait_timeout.
  virtual void cancel_query(const ServerIdentity& server, ConfigPtr config,
                            Callback<bool> done) = 0;
  // Passes a client's cancel request to another pooler, or to one at each of the peer's addresses.
  virtual void forward_cancel(const PeerConfig& peer, std::string key, Time deadline,
                              ConfigPtr config, Callback<bool> done) = 0;
  // `done` follows when the server has closed its end, so that it never sees one too many.
  virtual void hang_up(Departure departure, ConfigPtr config, Task done) = 0;
  // Whichever thread holds the socket finds it closed, and what is unsent is never delivered.
  virtual void cut_off(int socket) = 0;
  // For an idle server, which nothing reads: whether the other end has closed or said anything.
  virtual bool has_news(int socket) = 0;
  virtual std::shared_ptr<HostProbe> make_host_probe() = 0;
};

// The most of each thing that can be made to exist without a password: connections, checks that
// wait for a helper, forwarded cancels, pools. Every client may need one at the same moment.
inline std::int64_t login_limit(const Settings& settings) {
  return std::int64_t{std::max(settings.max_client_conn, 0)} + 1000;
}

inline Refusal no_more_connections(std::string_view why) {
  return {"53300", "no more connections allowed (" + std::string(why) + ")"};
}
constexpr std::string_view kNoDescriptors = "out of file descriptors";

// The refusal of a login that would pass `login_limit` in `what`.
inline Refusal too_many(std::string_view what) {
  return no_more_connections("too many " + std::string(what));
}

}  // namespace cistern
