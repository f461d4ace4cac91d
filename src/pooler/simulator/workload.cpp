#include "pooler/simulator/workload.h"

#include "pooler/wire/writer.h"

namespace cistern::simulator {

Workload::Workload(World& world, std::string client)
    : world_(world),
      client_(std::move(client)),
      favourite_(static_cast<Topic>(world.between(0, 5))),
      calls_functions_(world.one_in(2)) {}

Workload::Topic Workload::topic() {
  if (world_.one_in(3)) return favourite_;
  return world_.one_in(3) ? Topic::Reads : static_cast<Topic>(world_.between(0, 5));
}

std::string Workload::setting_name() {
  return world_.one_of({"work_mem", "app.tenant", "application_name"});
}

SettingValues Workload::startup_settings() {
  SettingValues settings;
  while (world_.one_in(3)) settings[setting_name()] = client_;
  return settings;
}

// Half have a text that other clients use too, so that they share prepared statements.
std::string Workload::read() {
  const int rows = world_.one_in(12) ? 60 : 1;
  return fmt::format("SELECT report('{}', {})", world_.one_in(2) ? tag() : "anyone", rows);
}

// The pooler's catalog lacks the sequence `unlisted`, so that it must look that up or guess.
std::string Workload::nextval() {
  const char* sequence = world_.one_in(4) ? "unlisted" : "ids";
  return fmt::format("SELECT nextval('{}'), {}", sequence, world_.between(1, 1'000'000));
}

std::string Workload::statement() {
  switch (topic()) {
    case Topic::Transactions:
      if (world_.one_in(6)) return fmt::format("SELECT fail('{}')", tag());
      return world_.one_of({"BEGIN", "BEGIN READ ONLY", "COMMIT", "COMMIT", "ROLLBACK"});
    case Topic::Settings:
      if (world_.one_in(12)) return "SELECT current_setting('app.tenant', true)";
      if (world_.one_in(8)) return fmt::format("SELECT set_tenant('{}')", tag());
      if (world_.one_in(4)) return "RESET " + (world_.one_in(3) ? "ALL" : setting_name());
      if (const std::string name = setting_name(); !world_.one_in(4)) {
        return fmt::format("SET {}{} = '{}'", world_.one_in(5) ? "LOCAL " : "", name, tag());
      } else {
        return fmt::format("SELECT set_config('{}', '{}', false)", name, tag());
      }
    case Topic::Tables:
      return world_.one_in(2) ? fmt::format("CREATE TEMP TABLE t ({} text)", tag())
                              : "DROP TABLE t";
    case Topic::Sequences:
      if (world_.one_in(2)) return "SELECT lastval()";
      return nextval();
    default:
      if (world_.one_in(10)) return "SELECT writes()";
      return world_.one_in(2) ? read() : std::string(kLedgerRead);
  }
}

std::string Workload::naming_statement() {
  const std::string name = statement_name();
  switch (world_.between(0, 8)) {
    case 0: return "DEALLOCATE ALL";
    case 1: return "DEALLOCATE " + name;
    case 2:
    case 3:
    case 4: return fmt::format("PREPARE {} AS {}", name, read());
    default: return "EXECUTE " + name;
  }
}

std::string Workload::query_string() {
  if (world_.one_in(15)) return "ROLLBACK;EXECUTE " + statement_name();
  if (world_.one_in(100)) return "DISCARD ALL";  // which PostgreSQL refuses among others
  const auto any = [this] {
    return topic() == Topic::Statements ? naming_statement() : statement();
  };
  std::string sql = any();
  while (world_.one_in(3)) sql += ";" + any();
  return sql;
}

void Workload::write_call(std::string_view name, Buffer& out) {
  const std::string bound = tag() + std::string(world_.one_in(20) ? 1000 : 0, '-');
  Writer(out, frontend::kBind).text("").text(name).u16(0).u16(1).value(bound).u16(0);
  if (world_.one_in(3)) Writer(out, frontend::kDescribe).byte('P').text("");
  Writer(out, frontend::kExecute).text("").u32(0);
}

void Workload::write_step(Buffer& out) {
  if (world_.one_in(10)) write_empty(out, frontend::kFlush);
  if (topic() != Topic::Statements && !world_.one_in(3)) {
    if (!world_.one_in(6)) Writer(out, frontend::kParse).text("").text(statement()).u16(0);
    return write_call("", out);
  }
  const std::string name = statement_name();
  if (world_.one_in(4)) Writer(out, frontend::kClose).byte('S').text(name);
  if (world_.one_in(2)) Writer(out, frontend::kParse).text(name).text(read()).u16(0);
  if (!world_.one_in(4)) write_call(name, out);
}

void Workload::write_batch(Buffer& out) {
  if (world_.one_in(2)) {
    for (int steps = world_.between(1, 3); steps > 0; --steps) write_step(out);
    write_empty(out, frontend::kSync);
  } else if (world_.one_in(20)) {
    Writer(out, frontend::kQuery).text("COPY data FROM STDIN");
    Writer(out, frontend::kCopyData).bytes(tag());
    write_empty(out, world_.one_in(3) ? frontend::kCopyFail : frontend::kCopyDone);
  } else {
    Writer(out, frontend::kQuery).text(query_string());
  }
}

void Workload::write_in_read_only(char status, Buffer& out) {
  if (status == 'I') return write_alone(world_.one_in(2) ? "BEGIN READ ONLY" : read(), out);
  if (world_.one_in(8)) return write_alone(statement(), out);
  if (world_.one_in(8)) return write_alone(fmt::format("SET LOCAL work_mem = '{}'", tag()), out);
  write_alone(world_.one_in(4) ? "COMMIT" : std::string(kLedgerRead), out);
}

void Workload::write_in_block(char status, Buffer& out) {
  if (world_.one_in(50)) return write_batch(out);
  if (status == 'T' && world_.one_in(3)) return write_short_read(out);
  Writer(out, frontend::kQuery).text(status == 'I' ? "BEGIN" : "COMMIT");
}

void Workload::write_read(Buffer& out) { write_alone(read(), out); }

void Workload::write_expendable_read(Buffer& out) {
  write_alone(fmt::format("SELECT report('{}', 1) AS expendable", tag()), out);
}

void Workload::write_short_read(Buffer& out) {
  if (calls_functions_ && !world_.one_in(4))
    return write_alone(world_.one_in(3) ? "SELECT writes()" : read(), out);
  write_alone(world_.one_in(2) ? std::string(kLedgerRead)
                               : fmt::format("SELECT * FROM data WHERE tag = '{}'", tag()),
              out);
}

void Workload::write_alone(const std::string& sql, Buffer& out) {
  if (world_.one_in(2)) {
    Writer(out, frontend::kQuery).text(sql);
    return;
  }
  Writer(out, frontend::kParse).text("").text(sql).u16(0);
  write_call("", out);
  write_empty(out, frontend::kSync);
}

}  // namespace cistern::simulator
