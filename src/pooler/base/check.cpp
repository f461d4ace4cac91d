#include "pooler/base/check.h"

#include <cstdio>
#include <cstdlib>
#include <string>

namespace cistern {
namespace {

void (*report_failure)(const char*) = [](const char* description) {
  std::fprintf(stderr, "%s\n", description);
};

}  // namespace

void on_failed_check(void (*report)(const char*)) { report_failure = report; }

void fail_check(const char* condition, const char* file, int line) {
  const std::string place = std::string(file) + ":" + std::to_string(line);
  report_failure((place + ": check failed: " + condition).c_str());
  std::abort();
}

}  // namespace cistern
