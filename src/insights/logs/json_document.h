#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

// A JSON export that is one document rather than an object a line, as `gcloud logging read` and
// `journalctl -o json-pretty` write.
namespace cistern::insights {

// Cuts a stream into its outermost objects, whatever stands between them.
class ObjectSplitter {
 public:
  // Whether a file that starts with `head` is such a document.
  static bool recognizes(std::string_view head);

  // An object over `limit` bytes arrives empty.
  void feed(std::string_view bytes, std::size_t limit,
            const std::function<void(std::string_view)>& on_object);
  bool inside_object() const { return depth_ > 0; }

 private:
  enum class State : std::uint8_t { Structure, String, Escape };

  State state_ = State::Structure;
  std::size_t depth_ = 0;
  std::string object_;
};

}  // namespace cistern::insights
