#include "insights/logs/json_document.h"

#include <algorithm>

#include "insights/logs/scan.h"

namespace cistern::insights {

bool ObjectSplitter::recognizes(std::string_view head) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  take_while(head, is_blank);
  const bool array = take(head, "[");
  take_while(head, is_blank);
  return take(head, "{") && (array || take_while(head, is_blank).contains('\n'));
}

void ObjectSplitter::feed(std::string_view bytes, std::size_t limit,
                          const std::function<void(std::string_view)>& on_object) {
  std::size_t start = 0;
  const auto keep = [&](std::size_t end) {
    if (object_.size() <= limit) object_ += bytes.substr(start, end - start);
  };
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const char c = bytes[i];
    if (state_ == State::String) {
      state_ = c == '\\' ? State::Escape : c == '"' ? State::Structure : State::String;
    } else if (state_ == State::Escape || c == '"') {
      state_ = State::String;
    } else if (c == '{') {
      if (depth_++ == 0) start = i;
    } else if (c == '}' && depth_ > 0) {
      if (--depth_ > 0) continue;
      keep(i + 1);
      on_object(object_.size() <= limit ? std::string_view(object_) : "");
      object_.clear();
    }
  }
  if (depth_ > 0) keep(bytes.size());
}

void EventOrderer::add(const Event& event) {
  constexpr std::size_t kBatch = 65536;
  held_.push_back({event, std::string(event.user), std::string(event.database),
                   std::string(event.host), std::string(event.application)});
  if (held_.size() == kBatch) flush();
}

void EventOrderer::flush() {
  const auto time_of = [](const Held& held) { return held.event.time.value_or(Timestamp{}).ms; };
  if (!held_.empty() && time_of(held_.front()) > time_of(held_.back())) std::ranges::reverse(held_);
  for (Held& held : held_) {
    held.event.user = held.user;
    held.event.database = held.database;
    held.event.host = held.host;
    held.event.application = held.application;
    sink_(held.event);
  }
  held_.clear();
}

}  // namespace cistern::insights
