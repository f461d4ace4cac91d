#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "insights/text/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace cistern::insights {

// A connection for one thread at a time. As with a stream, the first error sticks and later
// statements do nothing, so a transaction is checked once, at its commit.
class Sqlite {
 public:
  struct Blob {
    std::string_view bytes;
  };

  // A statement being run. Only one with the same text can be alive at a time.
  class Rows {
   public:
    Rows(Sqlite& database, sqlite3_stmt* statement) : database_(database), statement_(statement) {}
    Rows(const Rows&) = delete;
    Rows& operator=(const Rows&) = delete;
    ~Rows();

    bool next();
    bool is_null(int column) const;
    std::int64_t integer(int column) const;
    // Lasts until the next row.
    std::string_view bytes(int column) const;

   private:
    Sqlite& database_;
    sqlite3_stmt* statement_;
  };

  // The file must exist.
  static Result<Sqlite> open(const std::string& path, bool writable);

  // `sql` must be a literal: the prepared statement is kept under its address.
  template <typename... Values>
  Rows query(const char* sql, const Values&... values) {
    sqlite3_stmt* const statement = prepare(sql);
    [[maybe_unused]] int index = 0;
    if (statement != nullptr) (bind(statement, ++index, values), ...);
    return {*this, statement};
  }

  template <typename... Values>
  void run(const char* sql, const Values&... values) {
    for (Rows rows = query(sql, values...); rows.next();) {
    }
  }

  // The first column of the first row, unless there is none or it is null.
  template <typename... Values>
  std::optional<std::int64_t> number(const char* sql, const Values&... values) {
    Rows rows = query(sql, values...);
    return rows.next() && !rows.is_null(0) ? std::optional(rows.integer(0)) : std::nullopt;
  }

  void run_script(const std::string& sql);

  // Ends the transaction, rolling it back after an error. Clears the error.
  Result<> commit();

 private:
  struct Closer {
    void operator()(sqlite3* handle) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  sqlite3_stmt* prepare(const char* sql);
  void bind(sqlite3_stmt* statement, int index, std::int64_t value);
  void bind(sqlite3_stmt* statement, int index, std::string_view value);
  void bind(sqlite3_stmt* statement, int index, Blob value);
  void check(int status);

  std::unique_ptr<sqlite3, Closer> handle_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
  std::string error_;
};

}  // namespace cistern::insights
