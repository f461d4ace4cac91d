#include "pooler/session/untracked_requests.h"

#include "pooler/wire/writer.h"

namespace cistern {

bool UntrackedRequests::pass_sql(const Message& message, Request request) {
  if (sender_.follows_only_resets()) return pass_resetting(message, request);
  if (!pacer_.open_without_sql(false)) return false;
  Reader reader(message.body());
  if (request == Request::Parse) reader.text();
  sender_.announce(reader.text());
  return stream_.pass(message, request);
}

// Of the unnamed statement, only one that resets is kept.
bool UntrackedRequests::pass_resetting(const Message& message, Request request) {
  constexpr std::size_t kLongestRead = 64 << 10;
  constexpr std::size_t kMostResetNames = 1000;
  if ((!message.whole() && message.size <= kLongestRead) || !pacer_.open_without_sql(false))
    return false;
  Reader reader(message.body());
  const std::string_view name = request == Request::Parse ? reader.text() : "";
  const std::string_view fields = reader.rest();
  const std::string_view sql = reader.text();
  sender_.announce(sql);
  SqlEffects scanned;
  const bool resets =
      reader.ok() && message.size <= kLongestRead && sender_.find_resets(sql, scanned);
  if (resets && request == Request::Query) {
    sender_.send_restoring(sql, scanned);
    if (scanned.has(effect::kResetsSession)) pacer_.note_reset();
  } else {
    stream_.pass(message, request);
  }
  if (name.empty()) {
    const bool keeps = resets && request == Request::Parse;
    keeps ? unnamed_.replace(fields, scanned) : unnamed_.remove();
  } else if (resets && resetting_.size() < kMostResetNames) {
    resetting_[std::string(name)] = scanned;
  } else if (!resetting_.empty()) {
    resetting_.erase(std::string(name));
  }
  return true;
}

bool UntrackedRequests::pass_bind(const Message& message) {
  const SqlEffects* bound = &kNoEffects;
  if (!resetting_.empty() || unnamed_.may_exist()) {
    Reader reader(message.body());
    reader.text();
    const std::string name(reader.text());
    if (!reader.ok() && !message.whole() && message.bytes.size() <= kMaxNames) return false;
    if (name.empty() && unnamed_.must_wait()) return pacer_.wait();
    if (name.empty()) bound = &unnamed_.effects();
    if (const auto found = resetting_.find(name); found != resetting_.end()) bound = &found->second;
  }
  if (!pacer_.open_without_sql(false)) return false;
  sender_.restore_after_execute(bound->resets);
  pacer_.note_bound(*bound);
  return stream_.pass(message, Request::Bind);
}

}  // namespace cistern
