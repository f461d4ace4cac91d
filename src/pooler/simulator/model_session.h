#pragma once

#include "pooler/simulator/model_sql.h"
#include "pooler/wire/message.h"

namespace cistern::simulator {

// The protocol of a PostgreSQL session after login: a request in, its replies out. It is both the
// server behind the pooler and the direct connection that says what a client should get.
class ModelSession {
 public:
  explicit ModelSession(SettingValues startup = {})
      : sql_(std::move(startup)), reported_name_(sql_.setting("application_name")) {}

  // Returns whether PostgreSQL would now send what it has written.
  bool handle(const Message& request, Buffer& out);
  // Whether the next statement to run is cancelled.
  void set_cancelled(bool cancelled) { cancelled_ = cancelled; }

  // Writes the notification now if the session is idle, or else before its next ReadyForQuery that
  // is outside a transaction.
  void notify(std::string_view channel, std::string_view payload, Buffer& out);
  bool is_idle() const { return idle_; }
  void show_host(ModelSql::Host host) { sql_.show_host(host); }
  const ModelSql& sql() const { return sql_; }

 private:
  struct Portal {
    std::string sql;
    std::string bound;
  };

  void dispatch(char type, Reader fields, Buffer& out);
  void query(std::string_view sql, Buffer& out);
  void bind(Reader fields, Buffer& out);
  void describe(Reader fields, Buffer& out);
  void copy(char type, std::string_view data, Buffer& out);
  void run(std::string_view sql, std::string_view bound, bool simple, Buffer& out);
  const Portal& portal(std::string_view name) const;
  void ready(Buffer& out);

  ModelSql sql_;
  std::map<std::string, Portal, std::less<>> portals_;
  std::string reported_name_;
  std::string copied_;
  Buffer notifications_;
  bool idle_ = true;
  bool skipping_ = false;  // up to the next Sync
  bool cancelled_ = false;
};

}  // namespace cistern::simulator
