#pragma once

#include <atomic>

#include "pooler/engine/survey.h"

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
  static std::expected<std::unique_ptr<MetricsServer>, std::string> start(Pooler& pooler,
                                                                          IoBackend backend);
  ~MetricsServer();

  struct Response {
    unsigned status;
    std::string body;
    const char* content_type = "text/plain; charset=utf-8";
  };
  // Blocks. Not for the control thread.
  Response respond(std::string_view method, std::string_view path) const;

 private:
  MetricsServer(Pooler& pooler, IoBackend backend) : pooler_(pooler), backend_(backend) {}

  // What `question` makes of a survey on the control thread, or nothing if that takes too long.
  template <typename Answer, typename Question>
  std::optional<Answer> ask(unsigned parts, Question question) const;

  Pooler& pooler_;
  const IoBackend backend_;
  std::atomic<bool> stopping_{false};
  std::vector<MHD_Daemon*> daemons_;  // one for each address
};

}  // namespace cistern
