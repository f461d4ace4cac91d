#include "pooler/session/attempt.h"

#include "common/absl_text.h"
#include "pooler/sql/text.h"
#include "pooler/wire/writer.h"

namespace cistern {

bool Attempt::begin(const ClientSession& client, std::string_view bytes) {
  clear();
  bytes = bytes.substr(0, kLongest);
  bool has_own_unnamed = false;
  for (std::string_view rest = bytes; const auto message = take_message(rest);) {
    Reader reader(message->body());
    switch (message->type) {
      case frontend::kQuery:
      case frontend::kSync:
        size_ = bytes.size() - rest.size();
        requests_.append(bytes.substr(0, size_));
        statement_bytes_ = client.statement_bytes;
        reported_ = client.reported;
        return true;
      case frontend::kParse:
        if (const std::string_view name = reader.text(); name.empty()) {
          has_own_unnamed = true;
        } else {
          remember_statement(client, name);
        }
        break;
      case frontend::kClose:
        if (reader.byte() == 'S') remember_statement(client, reader.text());
        break;
      case frontend::kBind:
      case frontend::kDescribe: {
        const bool of_statement =
            message->type == frontend::kBind ? (reader.text(), true) : reader.byte() == 'S';
        if (of_statement && !has_own_unnamed && reader.text().empty()) unnamed_ = client.unnamed;
        break;
      }
      case frontend::kExecute: break;
      case frontend::kFlush:  // after which the client may wait, unless the batch ends here
        if (rest.starts_with(frontend::kSync)) break;
        [[fallthrough]];
      default: clear(); return false;
    }
  }
  clear();
  return false;
}

Duration Attempt::patience_for(std::string_view bytes) {
  using namespace std::chrono_literals;
  if (bytes.empty() || bytes.size() >= kLongest) return {};
  bool ran_to_end = false;
  while (const auto message = take_message(bytes)) {
    Reader reader(message->body());
    switch (message->type) {
      case frontend::kParse:
      case frontend::kBind:
      case frontend::kDescribe:
      case frontend::kClose: ran_to_end = false; break;
      case frontend::kExecute:
        reader.text();
        ran_to_end = reader.u32() == 0;
        break;
      // node-postgres sends one just before its Sync. Any other client loses only a moment.
      case frontend::kFlush: return ran_to_end && bytes.empty() ? 1ms : 0ms;
      default: return {};
    }
  }
  return 10ms;
}

void Attempt::remember_statement(const ClientSession& client, std::string_view name) {
  name = name.substr(0, kMaxNameLength);
  const auto found = client.statements.find(to_absl(name));
  statements_.emplace_back(name, found != client.statements.end() ? found->second : nullptr);
}

void Attempt::clear() {
  requests_.clear();
  replies_.clear();
  size_ = sent_ = 0;
  statements_.clear();
  unnamed_.reset();
  reported_.reset();
}

// A server that is going down may say so in a warning first.
bool Attempt::is_overdue() const {
  if (sent_ > size_ || replies_.size() > kLongest) return true;
  for (std::string_view rest = replies_.view(); const auto reply = take_message(rest);) {
    const char type = reply->type;
    if (type == backend::kNotice
            ? !error_field(reply->body(), 'C').starts_with("57P")
            : type == backend::kCopyInResponse || type == backend::kCopyBothResponse)
      return true;
  }
  return false;
}

std::string_view Attempt::error() const {
  for (std::string_view rest = replies_.view(); const auto reply = take_message(rest);) {
    if (reply->type == backend::kError) return error_field(reply->body(), 'C');
  }
  return {};
}

void Attempt::show(Buffer& to_client) {
  to_client.empty() ? to_client.swap(replies_) : to_client.append(replies_.view());
  replies_.clear();
  requests_.clear();
}

void Attempt::rewind(ClientSession& client, Buffer& unread) {
  Buffer all;
  all.append(requests().substr(0, std::exchange(sent_, 0)));
  all.append(unread.view());
  unread.swap(all);
  replies_.clear();
  for (const auto& [name, statement] : statements_) {
    statement ? void(client.statements[name] = statement) : void(client.statements.erase(name));
  }
  client.statement_bytes = statement_bytes_;
  if (unnamed_) client.unnamed = *unnamed_;
  client.reported = reported_;
  client.awaits_sync = false;
}

}  // namespace cistern
