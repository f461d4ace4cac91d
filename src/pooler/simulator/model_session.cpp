#include "pooler/simulator/model_session.h"

#include "pooler/simulator/world.h"
#include "pooler/sql/transaction_control.h"
#include "pooler/wire/writer.h"

namespace cistern::simulator {

using namespace std::literals;

bool ModelSession::handle(const Message& request, Buffer& out) {
  if (skipping_ && request.type != frontend::kSync) return false;
  idle_ &= "Hdcf"sv.contains(request.type);  // outside a COPY, these begin nothing
  const bool simple = request.type == frontend::kQuery || sql_.copying();
  try {
    dispatch(request.type, Reader(request.body()), out);
  } catch (const SqlError& error) {
    write_error(out, "ERROR", error.code, error.text);
    sql_.on_error();
    portals_.clear();
    skipping_ = !simple;
    if (simple) ready(out);
    return true;
  }
  return simple || request.type == frontend::kSync || request.type == frontend::kFlush;
}

void ModelSession::dispatch(char type, Reader fields, Buffer& out) {
  if (sql_.copying()) return copy(type, fields.rest(), out);
  switch (type) {
    case frontend::kQuery: return query(fields.text(), out);
    case frontend::kParse: {
      const std::string_view name = fields.text();
      const std::string_view sql = fields.text();
      if (name.empty()) sql_.forget(name);
      sql_.check_usable(sql);
      sql_.prepare(name, {std::string(sql)});
      return write_empty(out, backend::kParseComplete);
    }
    case frontend::kBind: return bind(fields, out);
    case frontend::kDescribe: return describe(fields, out);
    case frontend::kExecute: {
      const Portal& bound = portal(fields.text());
      return run(bound.sql, bound.bound, false, out);
    }
    case frontend::kClose:
      if (fields.byte() == 'S') {
        sql_.forget(fields.text());
      } else {
        portals_.erase(std::string(fields.text()));
      }
      return write_empty(out, backend::kCloseComplete);
    case frontend::kSync: skipping_ = false; return ready(out);
    case frontend::kFlush:
    case frontend::kCopyData:
    case frontend::kCopyDone:
    case frontend::kCopyFail: return;
    default: throw Violation("a server got a message that is not in the protocol");
  }
}

void ModelSession::query(std::string_view sql, Buffer& out) {
  sql_.forget("");
  while (!sql.empty()) run(take_statement(sql, true), "", true, out);
  copied_.clear();
  if (!sql_.copying()) ready(out);
}

void ModelSession::bind(Reader fields, Buffer& out) {
  const std::string name(fields.text());
  const std::string& sql = sql_.prepared(fields.text()).sql;
  sql_.check_usable(sql.empty() ? "SELECT" : sql);  // an empty statement can only be parsed
  fields.bytes(2 * std::size_t{fields.u16()});
  const std::string_view bound = fields.u16() > 0 ? fields.value().value_or("") : "";
  require(fields.ok(), "a server got a malformed Bind");
  portals_[name] = {sql, std::string(bound)};
  write_empty(out, backend::kBindComplete);
}

void ModelSession::describe(Reader fields, Buffer& out) {
  const bool of_statement = fields.byte() == 'S';
  const std::string& sql =
      of_statement ? sql_.prepared(fields.text()).sql : portal(fields.text()).sql;
  if (sql.starts_with("SELECT")) sql_.check_usable(sql);
  if (of_statement) Writer(out, backend::kParameterDescription).u16(0);
  ModelSql::describe(sql, out);
}

// The tag repeats the data, so that the client finds out what arrived.
void ModelSession::copy(char type, std::string_view data, Buffer& out) {
  if (type == frontend::kCopyData) {
    copied_ += data;
  } else if (type == frontend::kCopyDone) {
    sql_.end_copy();
    Writer(out, backend::kCommandComplete).text("COPY " + copied_);
    ready(out);
  } else if (type != frontend::kSync && type != frontend::kFlush) {
    require(type == frontend::kCopyFail, "a server got a request in the middle of a COPY");
    throw SqlError{"22P04", "COPY from stdin failed"};
  }
}

void ModelSession::run(std::string_view sql, std::string_view bound, bool simple, Buffer& out) {
  if (std::exchange(cancelled_, false)) {
    throw SqlError{sqlstate::kQueryCanceled, "canceling statement due to user request"};
  }
  sql_.run(sql, bound, simple, out);
}

const ModelSession::Portal& ModelSession::portal(std::string_view name) const {
  const auto found = portals_.find(name);
  if (found == portals_.end()) throw SqlError{"34000", "portal does not exist"};
  return found->second;
}

void ModelSession::ready(Buffer& out) {
  sql_.commit_unless_in_block();
  if (sql_.status() == 'I') portals_.clear();
  if (const std::string_view name = sql_.setting("application_name"); name != reported_name_) {
    reported_name_ = name;
    write_parameter_status(out, "application_name", name);
  }
  idle_ = sql_.status() == 'I';
  if (idle_ && sql_.listens()) out.append(notifications_.view());
  if (idle_) notifications_.clear();
  write_ready(out, sql_.status());
}

void ModelSession::notify(std::string_view channel, std::string_view payload, Buffer& out) {
  Writer(idle_ ? out : notifications_, backend::kNotification).u32(0).text(channel).text(payload);
}

}  // namespace cistern::simulator
