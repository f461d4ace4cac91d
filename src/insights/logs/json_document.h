#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

// A JSON export that is one document rather than an object a line, as `gcloud logging read` and
// `journalctl -o json-pretty` write.
namespace cistern::insights {

// Cuts a stream into its entries, whatever stands between them: the outermost objects, or those in
// the lists that Azure ("records") and CloudWatch ("events") wrap them in.
class ObjectSplitter {
 public:
  // Whether a file that starts with `head` is such a document. Call it before feed().
  bool recognize(std::string_view head);

  // An object over `limit` bytes arrives empty.
  void feed(std::string_view bytes, std::size_t limit,
            const std::function<void(std::string_view)>& on_object);
  bool inside_object() const { return depth_ > wrappers_; }

 private:
  enum class State : std::uint8_t { Structure, String, Escape };

  State state_ = State::Structure;
  std::size_t depth_ = 0;
  std::size_t wrappers_ = 0;  // the depth at which entries start
  std::string object_;
};

}  // namespace cistern::insights
