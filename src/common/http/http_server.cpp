#include "common/http/http_server.h"

#include <absl/strings/match.h>
#include <microhttpd.h>

#include <utility>

namespace cistern {
namespace {

HttpRequest read_request(MHD_Connection* connection, const char* path, const char* method) {
  const auto header = [&](const char* name) -> std::string {
    const char* const value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value == nullptr ? "" : value;
  };
  HttpRequest request{
      .method = method, .path = path, .host = header("Host"), .cookies = header("Cookie")};
  if (const std::string authorization = header("Authorization");
      absl::StartsWithIgnoreCase(authorization, "Bearer ")) {
    request.token = authorization.substr(7);
  } else {
    char* password = nullptr;
    MHD_free(MHD_basic_auth_get_username_password(connection, &password));
    if (password != nullptr) request.token = password;
    MHD_free(password);
  }
  MHD_get_connection_values(
      connection, MHD_GET_ARGUMENT_KIND,
      [](void* target, MHD_ValueKind, const char* key, const char* value) {
        static_cast<HttpRequest*>(target)->query.emplace(key, value == nullptr ? "" : value);
        return MHD_YES;
      },
      &request);
  return request;
}

}  // namespace

struct HttpServer::Daemon {
  Options options;
  Handler handler;
  MHD_Daemon* running = nullptr;

  MHD_Result send(MHD_Connection* connection, HttpResponse response) const {
    MHD_Response* const reply = MHD_create_response_from_buffer(
        response.body.size(), response.body.data(), MHD_RESPMEM_MUST_COPY);
    if (reply == nullptr) return MHD_NO;
    response.headers.emplace_back("Content-Type", response.type);
    response.headers.insert(response.headers.end(), options.headers.begin(), options.headers.end());
    for (const auto& [name, value] : response.headers) {
      MHD_add_response_header(reply, name.c_str(), value.c_str());
    }
    const MHD_Result queued = MHD_queue_response(connection, response.status, reply);
    MHD_destroy_response(reply);
    return queued;
  }

  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* /*upload*/,
                               std::size_t* upload_size, void** state) {
    // Answering the first call, which has only the headers, would close the connection.
    if (std::exchange(*state, self) == nullptr || std::exchange(*upload_size, 0) > 0) {
      return MHD_YES;
    }
    const auto& daemon = *static_cast<const Daemon*>(self);
    try {
      return daemon.send(connection, daemon.handler(read_request(connection, path, method)));
    } catch (const std::exception& error) {
      return daemon.send(connection, {.status = 500, .body = error.what()});
    }
  }
};

std::unique_ptr<HttpServer> HttpServer::start(Fd listener, Options options, Handler handler) {
  auto daemon = std::make_unique<Daemon>(Daemon{std::move(options), std::move(handler)});
  const Options& chosen = daemon->options;
  const unsigned mode = chosen.threads == 0
                            ? MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD
                            : MHD_USE_AUTO_INTERNAL_THREAD;
  // The library closes the descriptor that it is given.
  daemon->running = MHD_start_daemon(
      mode | MHD_USE_ITC, 0, nullptr, nullptr, Daemon::on_request, daemon.get(),
      MHD_OPTION_LISTEN_SOCKET, listener.release(), MHD_OPTION_THREAD_POOL_SIZE, chosen.threads,
      MHD_OPTION_CONNECTION_LIMIT, chosen.connections, MHD_OPTION_PER_IP_CONNECTION_LIMIT,
      chosen.connections_of_a_caller, MHD_OPTION_CONNECTION_TIMEOUT, chosen.idle_seconds,
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, chosen.request_memory, MHD_OPTION_END);
  if (daemon->running == nullptr) return nullptr;
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(daemon)));
}

HttpServer::HttpServer(std::unique_ptr<Daemon> daemon) : daemon_(std::move(daemon)) {}

HttpServer::~HttpServer() { MHD_stop_daemon(daemon_->running); }

}  // namespace cistern
