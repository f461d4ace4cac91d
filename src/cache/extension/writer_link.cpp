#include "cache/extension/writer_link.h"

#include <libpq-fe.h>
#include <poll.h>

#include <chrono>

#include "cache/extension/key_feed.h"
#include "cache/extension/worker.h"
// Last, as it asks.
#include "cache/extension/server.h"

extern "C" {
#include <storage/latch.h>
}

namespace cistern::cache {
namespace {

constexpr std::chrono::seconds kPatience{60};
constexpr long kPollMilliseconds = 1000;

}  // namespace

WriterLink::WriterLink(pg_conn* connection) : connection_(connection, PQfinish) {}

std::unexpected<std::string> WriterLink::failure() const {
  const std::string_view message = PQerrorMessage(connection_.get());
  return std::unexpected(std::string(message.substr(0, message.find('\n'))));
}

Result<void> WriterLink::await(int socket_event) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  pollfd socket{
      .fd = PQsocket(connection_.get()),
      .events = static_cast<short>(socket_event == WL_SOCKET_READABLE ? POLLIN : POLLOUT)};
  while (poll(&socket, 1, 0) <= 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      return std::unexpected("the writer has not answered for a minute");
    }
    if (!worker_wait(kPollMilliseconds, socket.fd, socket_event)) {
      return std::unexpected("the server is stopping");
    }
  }
  return {};
}

Result<WriterLink> WriterLink::connect(const char* connection_string) {
  // libpq's complaint about a malformed string may quote it, password and all.
  PQconninfoOption* parsed = PQconninfoParse(connection_string, nullptr);
  if (parsed == nullptr) return std::unexpected("primary_conninfo is malformed");
  PQconninfoFree(parsed);

  // Later values override the expanded string. The standby's own application name would confuse
  // tools that look for it in pg_stat_replication; the database name is for password files.
  const std::array<const char*, 5> names = {"dbname", "replication", "dbname", "application_name"};
  const std::array<const char*, 5> values = {connection_string, "true", "replication",
                                             "cistern_cache"};
  WriterLink link(PQconnectStartParams(names.data(), values.data(), /*expand_dbname=*/1));
  if (PQstatus(link.connection_.get()) == CONNECTION_BAD) return link.failure();
  for (auto step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;
       step = PQconnectPoll(link.connection_.get())) {
    if (step == PGRES_POLLING_FAILED) return link.failure();
    const auto ready =
        link.await(step == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE);
    if (!ready) return std::unexpected(ready.error());
  }
  return link;
}

Result<KeyBatch> WriterLink::next_batch() {
  PGconn* connection = connection_.get();
  if (!PQsendQuery(connection, ("SHOW " + std::string(kKeyFeedSetting)).c_str())) return failure();
  std::string text;
  while (true) {
    while (PQisBusy(connection)) {
      if (const auto ready = await(WL_SOCKET_READABLE); !ready) {
        return std::unexpected(ready.error());
      }
      if (!PQconsumeInput(connection)) return failure();
    }
    const std::unique_ptr<PGresult, void (*)(PGresult*)> reply(PQgetResult(connection), PQclear);
    if (!reply) break;
    if (PQresultStatus(reply.get()) != PGRES_TUPLES_OK || PQntuples(reply.get()) != 1) {
      return failure();
    }
    text = PQgetvalue(reply.get(), 0, 0);
  }
  if (text.empty()) return std::unexpected("the writer's cache is off");
  return KeyBatch::decode(text);
}

}  // namespace cistern::cache
