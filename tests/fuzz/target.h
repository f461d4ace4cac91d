#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

// What every fuzz target uses. libFuzzer (fuzzer_main.cpp) and GoogleTest (replay_test.cpp) call
// the same functions.

namespace cistern::fuzz {

struct Target {
  std::string_view name;  // also that of its folder in corpus/
  void (*run)(std::string_view input);
};

// Each part defines its own.
std::vector<Target> targets();

// A broken property is a crash, which is all that libFuzzer notices.
inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "Broken property: %s\n", property);
  std::abort();
}

// Removes the first byte, by which an input chooses among a target's variants.
inline unsigned take_choice(std::string_view& input) {
  if (input.empty()) return 0;
  const auto choice = static_cast<unsigned char>(input.front());
  input.remove_prefix(1);
  return choice;
}

// Removes the text up to the first `end`, and that too.
inline std::string_view take_part(std::string_view& input, char end = '\n') {
  const std::string_view part = input.substr(0, input.find(end));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

// Calls `receive` with each piece of `bytes`, in memory of its own.
template <typename Receive>
void in_pieces(std::string_view bytes, std::size_t piece, Receive receive) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, piece);
    const std::vector<char> copy(part.begin(), part.end());
    receive(std::string_view(copy.data(), copy.size()));
    bytes.remove_prefix(part.size());
  }
}

constexpr std::size_t kInOnePiece = std::string_view::npos;

}  // namespace cistern::fuzz
