#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/sql_lexer.h"
#include "pooler/wire/buffer.h"

namespace cistern::simulator {

using SettingValues = std::map<std::string, std::string, std::less<>>;

// An ERROR. Its text never depends on a statement's name, which a pooler may change.
struct SqlError {
  std::string_view code;
  std::string text;
};

// The state of one PostgreSQL session, and the SQL that the workload and the pooler use on it.
// Besides the usual commands, it has the table `data`, which reads like `report`, and these
// functions:
//
//   report(tag, rows)   rows with the tag, the bound value, and all that the session holds
//   set_tenant(name)    sets app.tenant, as code that the pooler sees only in the catalog
//   writes()            does, as code that has just been replaced, which a standby or a read-only
//                       session refuses
//   fail(tag)           an error with the tag
//   nextval(name), 7    advances a sequence to that number
//
// Any other SQL is a Violation, so a change in the pooler's own needs one here.
class ModelSql {
 public:
  explicit ModelSql(SettingValues startup) : startup_(std::move(startup)) {}

  // Runs one statement, up to its CommandComplete or CopyInResponse. Throws SqlError.
  void run(std::string_view sql, std::string_view bound, bool describe, Buffer& out);
  static void describe(std::string_view sql, Buffer& out);
  // Throws if the transaction has failed and `sql` does not end it.
  void check_usable(std::string_view sql) const;

  struct Prepared {
    std::string sql;
    std::string prepare;  // the PREPARE that made it, if one did
  };
  // These two throw as PostgreSQL does. The unnamed statement has the empty name.
  void prepare(std::string_view name, Prepared statement);
  const Prepared& prepared(std::string_view name) const;
  void forget(std::string_view name) { statements_.erase(std::string(name)); }
  int count_statements(std::string_view prefix) const;

  // What its host is like just now.
  struct Host {
    bool standby = false;
    int commits = 0;
    int code_version = 0;
  };
  void show_host(Host host) { host_ = host; }

  char status() const { return status_; }
  bool listens() const { return committed_.listens; }  // to the one channel
  bool has_just_drawn(std::string_view number) const { return has_drawn_ && lastval_ == number; }
  bool copying() const { return copying_; }
  void end_copy() { copying_ = false; }
  // At a Sync, and at the end of a Query.
  void commit_unless_in_block();
  void on_error();
  std::string_view setting(std::string_view name) const;

 private:
  using Tokens = std::span<const Token>;

  // What a rollback undoes.
  struct Transactional {
    SettingValues settings;
    std::string temporary_table;
    bool listens = false;
  };

  std::string run_command(std::string_view sql, Tokens tokens);
  void end_transaction(bool commit);
  void set(const std::string& name, const Token& value, bool local);
  void select(std::string_view sql, Tokens tokens, std::string_view bound, Buffer& out);
  void capture(std::string_view sql, Buffer& out) const;
  void restore_lastval(std::string_view sql);
  void report(std::string_view tag, int rows, std::string_view bound, Buffer& out) const;
  void probe(std::string_view sql, Tokens tokens, Buffer& out) const;

  SettingValues startup_;
  Transactional committed_;
  Transactional current_;
  std::optional<Transactional> savepoint_;
  SettingValues local_;
  std::map<std::string, Prepared, std::less<>> statements_;
  std::optional<std::string> lastval_;
  bool has_drawn_ = false;  // in this transaction
  Host host_;
  char status_ = 'I';
  bool copying_ = false;
};

}  // namespace cistern::simulator
