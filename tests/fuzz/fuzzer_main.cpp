// libFuzzer's entry points. It ignores options with two dashes, so --target=NAME is ours.

#include <cstdint>

#include "target.h"

namespace {
cistern::fuzz::Target chosen;
}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  constexpr std::string_view kOption = "--target=";
  for (int i = 1; i < *argc; ++i) {
    const std::string_view argument = (*argv)[i];
    for (const auto& target : cistern::fuzz::targets()) {
      if (argument.starts_with(kOption) && argument.substr(kOption.size()) == target.name) {
        chosen = target;
      }
    }
  }
  if (chosen.run != nullptr) return 0;
  std::fputs("Name one of this program's targets with --target=NAME, or use scripts/fuzz.\n",
             stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen.run({reinterpret_cast<const char*>(data), size});
  return 0;
}
