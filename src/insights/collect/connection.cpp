#include "insights/collect/connection.h"

#include <fmt/core.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdlib>

#include "insights/text/encoding.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"
#include "insights/text/views.h"

namespace cistern::insights {
namespace {

constexpr std::chrono::seconds kReplyTimeout{5};

std::string first_line(std::string_view message) {
  return printable(message.substr(0, message.find('\n')));
}

// A bare / or @ in a URL's password puts part of it in the port or the host, which are shown.
bool is_misread(std::string_view key, std::string_view value) {
  if (key == "port") return value.find_first_not_of("0123456789, ") != std::string_view::npos;
  return key == "host" && std::ranges::any_of(split(value, ','), [](std::string_view host) {
           return !host.starts_with('/') && host.find('@', 1) != std::string_view::npos;
         });
}

}  // namespace

Rows::Rows(pg_result* result) : result_(result, PQclear) {}

int Rows::size() const { return PQntuples(result_.get()); }

std::string_view Rows::raw(int row, const char* column) const {
  const int index = PQfnumber(result_.get(), column);
  return index < 0 || row >= size() ? "" : PQgetvalue(result_.get(), row, index);
}

std::string Rows::text(int row, const char* column) const { return to_utf8(raw(row, column)); }

std::int64_t Rows::integer(int row, const char* column) const {
  return parse_integer(raw(row, column)).value_or(0);
}

double Rows::number(int row, const char* column) const {
  const std::string_view digits = raw(row, column);
  double value = 0;
  std::from_chars(digits.begin(), digits.end(), value);
  return value;
}

Result<Endpoint> Endpoint::of(const std::string& dsn) {
  const auto variable = [](const char* name, const char* otherwise) {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : otherwise;
  };
  Endpoint endpoint{variable("PGHOST", ""), variable("PGPORT", "5432"), ""};
  // As for psql, a lone word is a database's name.
  if (!dsn.contains('=') && !dsn.contains("://")) {
    return Endpoint{endpoint.host, endpoint.port, dsn};
  }

  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(dsn.c_str(), nullptr), PQconninfoFree);
  if (!options) {
    // libpq's own message can quote the password.
    return failure(
        "not a connection string; write \"host=db user=monitor dbname=postgres\" or "
        "postgresql://monitor@db/postgres");
  }
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val == nullptr) continue;
    const std::string_view key = option->keyword;
    if (is_misread(key, option->val)) {
      return failure(fmt::format(
          "its {} is not valid; in a URL's password, write / as %2F and @ as %40", key));
    }
    if (key == "host" || key == "service" || (key == "hostaddr" && endpoint.host.empty())) {
      endpoint.host = option->val;
    }
    if (key == "port") endpoint.port = option->val;
    if (key == "dbname") endpoint.database = option->val;
  }
  return endpoint;
}

std::string Endpoint::label() const {
  return to_utf8(fmt::format("{}:{}", host.empty() ? "local" : host, port));
}

bool Endpoint::is_local() const {
  return host.empty() || host[0] == '/' || host[0] == '@' || host == "localhost" || host == "::1" ||
         host.starts_with("127.");
}

Result<> Connection::open() {
  // Later keywords win, and the first "dbname" is expanded. SQL_ASCII turns conversion off: other
  // databases' statements are in their own encodings, and one bad byte would fail a whole sample.
  const std::array keywords = {"connect_timeout", "fallback_application_name",
                               "dbname",          "dbname",
                               "client_encoding", static_cast<const char*>(nullptr)};
  const bool named = !Endpoint::of(dsn_).value_or(Endpoint{}).database.empty();
  const std::array values = {"3",          "cistern-insights",
                             dsn_.c_str(), named ? nullptr : default_database_,
                             "SQL_ASCII",  static_cast<const char*>(nullptr)};
  handle_.reset(PQconnectdbParams(keywords.data(), values.data(), 1));
  if (PQstatus(handle_.get()) != CONNECTION_OK) return lose(PQerrorMessage(handle_.get()));
  PQsetNoticeProcessor(handle_.get(), [](void*, const char*) {}, nullptr);
  return {};
}

Result<std::vector<Rows>> Connection::run(const std::string& sql) {
  using Clock = std::chrono::steady_clock;
  PGconn* const handle = handle_.get();
  if (PQsendQuery(handle, sql.c_str()) == 0) return lose(PQerrorMessage(handle));
  const Clock::time_point deadline = Clock::now() + kReplyTimeout;
  std::vector<Rows> results;
  std::string error;
  while (true) {
    while (PQisBusy(handle) != 0) {
      const auto left =
          std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
      pollfd readable{PQsocket(handle), POLLIN, 0};
      if (left <= 0 || poll(&readable, 1, static_cast<int>(left)) == 0) {
        return lose(fmt::format("no answer within {} seconds", kReplyTimeout.count()));
      }
      if (PQconsumeInput(handle) == 0) return lose(error.empty() ? PQerrorMessage(handle) : error);
    }
    PGresult* const result = PQgetResult(handle);
    if (result == nullptr) break;
    const Rows rows(result);
    if (PQresultStatus(result) == PGRES_TUPLES_OK) results.push_back(rows);
    if (error.empty()) error = PQresultErrorMessage(result);
  }
  if (PQstatus(handle) != CONNECTION_OK) {
    return lose(error.empty() ? PQerrorMessage(handle) : error);
  }
  if (!error.empty()) return failure(first_line(error));
  if (results.empty()) return failure("the server sent no rows");
  return results;
}

void Connection::Closer::operator()(pg_conn* handle) const { PQfinish(handle); }

std::unexpected<std::string> Connection::lose(std::string_view why) {
  std::string message = first_line(why);  // `why` may belong to the handle
  close();
  return failure(std::move(message));
}

}  // namespace cistern::insights
