#pragma once

#include <sys/types.h>

#include <expected>
#include <optional>
#include <string>
#include <vector>

#include "common/posix/fd.h"
#include "pooler/config/settings.h"
#include "pooler/wire/address.h"

namespace cistern {

// A non-blocking listening socket.
class Listener {
 public:
  // Takes a socket that is already bound, such as one handed over by another process.
  explicit Listener(Fd fd);
  Listener(Listener&& other) noexcept;
  Listener& operator=(Listener&& other) noexcept;
  ~Listener();

  int fd() const { return fd_.get(); }
  bool is_unix() const { return address_.is_unix(); }
  const Address& address() const { return address_; }  // with the real port, if 0 was asked for
  std::string name() const;                            // 127.0.0.1:6432, unix:/tmp/.s.PGSQL.6432

  // While a listener owns its Unix socket file, closing removes the file, unless another process
  // has replaced it. Those from open_listeners() own theirs, except the ones from systemd.
  void own_file();
  bool owns_file() const { return owned_inode_.has_value(); }
  void disown_file() { owned_inode_.reset(); }

  // Applies tune_socket() and tcp_defer_accept. Linux copies all of tune_socket()'s options to
  // accepted sockets, so they need no call of their own. Call it again on reload; only
  // tcp_socket_buffer cannot return to 0. O_NONBLOCK is not copied.
  void tune(const Settings& settings) const;

 private:
  void remove_file();

  Fd fd_;
  Address address_;
  std::string path_;
  std::optional<ino_t> owned_inode_;
};

// The sockets that systemd passed, if any; otherwise those of listen_addr and unix_socket_dir.
// They are tuned, and each is logged. An address that this host lacks is only a warning while
// another TCP address works; one that is in use is an error. May block on name lookups.
std::expected<std::vector<Listener>, std::string> open_listeners(const Settings& settings);

// TCP sockets with SO_REUSEPORT, which another process of the same user may bind too.
std::expected<std::vector<Listener>, std::string> open_shared_listeners(const HostAndPort& where,
                                                                        Settings settings);

}  // namespace cistern
