#include "pooler/session/reply_queue.h"

#include "pooler/base/check.h"
#include "pooler/wire/writer.h"

namespace cistern {

void ReplyQueue::push(Expected expected) {
  CHECK(!has_lead());
  if (expected.request != Request::CopyEnd || !empty()) add(expected);
}

void ReplyQueue::add(Expected expected) {
  CHECK(!held_);
  if (sent_ - answered_ == ring_.size()) {
    std::vector<Expected> larger(2 * ring_.size());
    for (auto n = answered_; n < sent_; ++n) larger[n & (larger.size() - 1)] = at(n);
    ring_.swap(larger);
  }
  at(sent_++) = expected;
  if (expected.request == Request::CopyEnd) return;
  batch_open_ = expected.request != Request::Sync && expected.request != Request::Query;
  if (!batch_open_) batch_start_ = flushed_ = sent_;
}

bool ReplyQueue::error_reaches(std::uint64_t number) {
  if (number < answered_) return false;
  if (front().request == Request::Query) return number == answered_;
  for (auto earlier = answered_; earlier < number; ++earlier) {
    if (at(earlier).request == Request::Sync) return false;
  }
  return true;
}

void ReplyQueue::pop() {
  do {
    ++answered_;
  } while (!empty() &&
           (front().request == Request::CopyEnd || front().request == Request::Ignored));
}

void ReplyQueue::parse(Role role, std::string_view name, std::string_view sql,
                       std::string_view types) {
  using namespace std::literals;
  Writer(out_, frontend::kParse).text(name).text(sql).bytes(types.empty() ? "\0\0"sv : types);
  push({Request::Parse, role});
}

void ReplyQueue::describe(Role role, std::string_view statement) {
  Writer(out_, frontend::kDescribe).byte('S').text(statement);
  push({Request::Describe, role});
}

void ReplyQueue::close(Role role, std::string_view statement) {
  Writer(out_, frontend::kClose).byte('S').text(statement);
  push({Request::Close, role});
}

void ReplyQueue::query(Role role, std::string_view sql) {
  Writer(out_, frontend::kQuery).bytes(lead_.view()).text(sql);
  lead_.clear();
  push({Request::Query, role});
}

void ReplyQueue::lead_query(Role role, std::string_view sql) {
  lead_.append(sql);
  lead_.append("; ");
  add({Request::Execute, role});
}

void ReplyQueue::sync(Role role) {
  write_empty(out_, frontend::kSync);
  push({Request::Sync, role});
}

void ReplyQueue::run(Role role, std::string_view sql) { run_as(role, "", sql); }

void ReplyQueue::run_aside(Role role, std::string_view sql) {
  constexpr std::string_view kName = "_cistern_aside";
  close(role, kName);  // an error may have left the last one
  run_as(role, kName, sql);
  Writer(out_, frontend::kClose).byte('P').text(kName);
  push({Request::Close, role});
  close(role, kName);
}

void ReplyQueue::run_as(Role role, std::string_view name, std::string_view sql) {
  parse(role, name, sql);
  execute(role, name, name);
}

void ReplyQueue::execute(Role role, std::string_view portal, std::string_view statement,
                         std::optional<std::string_view> argument) {
  {
    Writer bind(out_, frontend::kBind);
    bind.text(portal).text(statement).u16(0).u16(argument ? 1 : 0);
    if (argument) bind.value(*argument);
    bind.u16(1).u16(1);
  }
  push({Request::Bind, role});
  Writer(out_, frontend::kExecute).text(portal).u32(0);
  push({Request::Execute, role});
}

void ReplyQueue::flush() {
  if (empty() || std::exchange(flushed_, sent_) == sent_) return;
  write_empty(out_, frontend::kFlush);
}

}  // namespace cistern
