#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "insights/text/result.h"

struct pg_conn;
struct pg_result;

namespace cistern::insights {

// The rows of one statement. Columns go by name, since poolers' versions differ in theirs. One
// that is missing or null reads as "" or 0.
class Rows {
 public:
  explicit Rows(pg_result* result);

  int size() const;
  std::string_view raw(int row, const char* column) const;
  std::string text(int row, const char* column) const;  // as valid UTF-8
  std::int64_t integer(int row, const char* column) const;
  double number(int row, const char* column) const;

 private:
  std::shared_ptr<pg_result> result_;
};

// Runs statements on a connection that someone else keeps, and gives the rows of those with any.
using Ask = std::function<Result<std::vector<Rows>>(const std::string& sql)>;

// Where a connection string points, without its password.
struct Endpoint {
  std::string host;
  std::string port;
  std::string database;

  static Result<Endpoint> of(const std::string& dsn);

  std::string label() const;
  bool is_local() const;
};

// A libpq connection that gives up on a server that hangs, and can be opened again.
class Connection {
 public:
  // `default_database` is used if `dsn` names none, and may be null.
  Connection(std::string dsn, const char* default_database)
      : dsn_(std::move(dsn)), default_database_(default_database) {}

  bool is_open() const { return handle_ != nullptr; }
  Result<> open();
  void close() { handle_.reset(); }

  // Runs statements with the simple protocol, and returns the rows of those that have any. If the
  // connection itself fails it is closed. Requires is_open().
  Result<std::vector<Rows>> run(const std::string& sql);

 private:
  struct Closer {
    void operator()(pg_conn* handle) const;
  };

  std::unexpected<std::string> lose(std::string_view why);

  std::string dsn_;
  const char* default_database_;
  std::unique_ptr<pg_conn, Closer> handle_;
};

}  // namespace cistern::insights
