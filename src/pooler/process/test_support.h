#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace cistern {

// Gives a test a folder of its own.
class ProcessTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string write_file(const std::string& name, std::string_view text) const {
    const std::filesystem::path path = folder_ + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
    return path;
  }

  std::string folder_ = testing::TempDir() + "cistern-process-XXXXXX";
};

}  // namespace cistern
