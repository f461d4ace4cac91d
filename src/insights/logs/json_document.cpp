#include "insights/logs/json_document.h"

#include "insights/logs/scan.h"

namespace cistern::insights {

bool ObjectSplitter::recognize(std::string_view head) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  take_while(head, is_blank);
  const bool array = take(head, "[");
  take_while(head, is_blank);
  if (!take(head, "{")) return false;
  const bool spread = take_while(head, is_blank).contains('\n');
  if (std::string_view rest = head; take(rest, "\"records\"") || take(rest, "\"events\"")) {
    wrappers_ = 1;
    return true;
  }
  return spread || (array && head.starts_with('"'));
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
      if (depth_++ == wrappers_) start = i;
    } else if (c == '}' && depth_ > 0) {
      if (--depth_ != wrappers_) continue;
      keep(i + 1);
      on_object(object_.size() <= limit ? std::string_view(object_) : "");
      object_.clear();
    }
  }
  if (inside_object()) keep(bytes.size());
}

}  // namespace cistern::insights
