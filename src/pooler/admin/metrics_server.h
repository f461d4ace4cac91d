#pragma once

#include <atomic>

#include "pooler/admin/operations.h"

struct MHD_Daemon;

namespace cistern {

// Serves /metrics, /healthz and /readyz at metrics_listen, on threads of its own. Each answer comes
// by way of the control thread and every worker, so that a stuck one shows.
//
// The socket has SO_REUSEPORT: a new process binds it while the old one still serves. Make and
// destroy this on the control thread.
class MetricsServer {
 public:
  // Null if metrics_listen is empty.
  static std::expected<std::unique_ptr<MetricsServer>, std::string> start(
      Proxy& proxy, const Operations& operations);
  ~MetricsServer();

  struct Response {
    unsigned status;
    std::string body;
    const char* content_type = "text/plain; charset=utf-8";
  };
  // Blocks. Not for the control thread.
  Response respond(std::string_view method, std::string_view path) const;

 private:
  MetricsServer(Proxy& proxy, const Operations& operations)
      : proxy_(proxy), operations_(operations) {}

  // What `question` returns on the control thread, or nothing if that takes too long.
  template <typename Answer>
  std::optional<Answer> ask(Answer (*question)(Proxy&, const Operations&)) const;

  Proxy& proxy_;
  const Operations& operations_;
  std::atomic<bool> stopping_{false};
  std::vector<MHD_Daemon*> daemons_;  // one for each address
};

}  // namespace cistern
