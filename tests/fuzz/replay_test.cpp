#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "target.h"

namespace cistern::fuzz {
namespace {

class Corpus : public testing::TestWithParam<Target> {};

// A target aborts where a property is broken. scripts/fuzz NAME --seconds 0 names the file.
TEST_P(Corpus, KeepsItsTargetsProperties) {
  const auto folder = std::filesystem::path(CISTERN_CORPUS) / GetParam().name;
  int inputs = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    std::ostringstream bytes;
    bytes << std::ifstream(file.path(), std::ios::binary).rdbuf();
    const std::string input = bytes.str();
    in_pieces(input, kInOnePiece, GetParam().run);
    in_pieces(input.substr(0, input.size() / 2), kInOnePiece, GetParam().run);
    ++inputs;
  }
  EXPECT_GT(inputs, 0);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Corpus, testing::ValuesIn(targets()),
                         [](const auto& each) { return std::string(each.param.name); });

}  // namespace
}  // namespace cistern::fuzz
