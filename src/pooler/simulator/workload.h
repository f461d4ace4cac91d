#pragma once

#include "pooler/simulator/model_sql.h"
#include "pooler/simulator/world.h"

namespace cistern::simulator {

constexpr std::string_view kExpendable = "SELECT report('anyone', 1) AS expendable";
constexpr std::string_view kLedgerRead = "SELECT * FROM ledger";

// One client's random requests. Whatever they leave in a session bears the client's name, and
// clients use the same few names for statements, so that any mix-up shows in a reply.
class Workload {
 public:
  Workload(World& world, std::string client);

  SettingValues startup_settings();
  // Requests that end with exactly one ReadyForQuery.
  void write_batch(Buffer& out);
  // The same, but only a read, which a cancel may hit anywhere.
  void write_read(Buffer& out);
  // One that may be shed or blocked too: all of these have the fingerprint of kExpendable.
  void write_expendable_read(Buffer& out);
  // The next step of a client that mostly runs read-only transactions, and is in this status.
  void write_in_read_only(char status, Buffer& out);
  // Likewise for one that runs short transaction blocks.
  void write_in_block(char status, Buffer& out);
  // A read that may share a pipeline.
  void write_short_read(Buffer& out);

 private:
  enum class Topic : std::uint8_t { Reads, Transactions, Settings, Statements, Tables, Sequences };

  Topic topic();
  std::string tag() { return fmt::format("{}_{}", client_, ++tags_); }
  std::string statement_name() { return fmt::format("s{}", world_.between(0, 2)); }
  std::string setting_name();
  std::string read();
  void write_alone(const std::string& sql, Buffer& out);
  std::string nextval();
  std::string statement();
  std::string naming_statement();
  std::string query_string();
  void write_step(Buffer& out);
  void write_call(std::string_view name, Buffer& out);

  World& world_;
  std::string client_;
  Topic favourite_;       // so that a short life still goes deep into one
  bool calls_functions_;  // in its short reads
  int tags_ = 0;
};

}  // namespace cistern::simulator
