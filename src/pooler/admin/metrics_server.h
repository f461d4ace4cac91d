#pragma once

#include <atomic>

#include "common/http/http_server.h"
#include "pooler/admin/operations.h"
#include "pooler/engine/views.h"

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
      Loop& loop, const ReportSources& sources, const Operations& operations, IoBackend backend);
  ~MetricsServer();

 private:
  // Blocks. Not for the control thread.
  HttpResponse respond(const HttpRequest& request) const;

  MetricsServer(Loop& loop, const ReportSources& sources, const Operations& operations,
                IoBackend backend)
      : loop_(loop), sources_(sources), operations_(operations), backend_(backend) {}

  // What `question` makes of a survey on the control thread, or nothing if that takes too long.
  template <typename Answer, typename Question>
  std::optional<Answer> ask(unsigned parts, Question question) const;

  Loop& loop_;
  const ReportSources sources_;
  const Operations& operations_;
  const IoBackend backend_;
  std::atomic<bool> stopping_{false};
  std::vector<std::unique_ptr<HttpServer>> servers_;  // one for each address
};

}  // namespace cistern
