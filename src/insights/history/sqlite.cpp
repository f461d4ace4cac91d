#include "insights/history/sqlite.h"

#include <sqlite3.h>

#include <utility>

namespace cistern::insights {

Sqlite::Rows::~Rows() { sqlite3_reset(statement_); }

bool Sqlite::Rows::next() {
  if (statement_ == nullptr || !database_.error_.empty()) return false;
  const int status = sqlite3_step(statement_);
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_.check(status);
  return status == SQLITE_ROW;
}

bool Sqlite::Rows::is_null(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

std::int64_t Sqlite::Rows::integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Sqlite::Rows::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

Result<Sqlite> Sqlite::open(const std::string& path, bool writable) {
  sqlite3* handle = nullptr;
  const int flags = SQLITE_OPEN_NOMUTEX | (writable ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
  // SQLite would take ":memory:" or "file:..." for something other than a file's name.
  const std::string plain = path.starts_with('/') ? path : "./" + path;
  const int status = sqlite3_open_v2(plain.c_str(), &handle, flags, nullptr);
  Sqlite database;
  database.handle_.reset(handle);
  if (status != SQLITE_OK) return failure(sqlite3_errstr(status));
  sqlite3_busy_timeout(handle, 2000);
  return database;
}

void Sqlite::run_script(const std::string& sql) {
  if (error_.empty()) check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

Result<> Sqlite::commit() {
  const auto in_transaction = [&] { return sqlite3_get_autocommit(handle_.get()) == 0; };
  if (in_transaction()) run("COMMIT");
  if (error_.empty()) return {};
  if (in_transaction()) sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  return failure(std::exchange(error_, {}));
}

void Sqlite::Closer::operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }
void Sqlite::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

sqlite3_stmt* Sqlite::prepare(const char* sql) {
  auto& kept = statements_[sql];
  if (!kept && error_.empty()) {
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v2(handle_.get(), sql, -1, &statement, nullptr));
    kept.reset(statement);
  }
  return kept.get();
}

void Sqlite::bind(sqlite3_stmt* statement, int index, std::int64_t value) {
  check(sqlite3_bind_int64(statement, index, value));
}

void Sqlite::bind(sqlite3_stmt* statement, int index, std::string_view value) {
  const char* const text = value.empty() ? "" : value.data();
  check(sqlite3_bind_text64(statement, index, text, value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Sqlite::bind(sqlite3_stmt* statement, int index, Blob value) {
  const char* const bytes = value.bytes.empty() ? "" : value.bytes.data();
  check(sqlite3_bind_blob64(statement, index, bytes, value.bytes.size(), SQLITE_TRANSIENT));
}

void Sqlite::check(int status) {
  if (status != SQLITE_OK && error_.empty()) error_ = sqlite3_errmsg(handle_.get());
}

}  // namespace cistern::insights
