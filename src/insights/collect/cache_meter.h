#pragma once

#include <cstdint>
#include <string>

#include "insights/collect/connection.h"
#include "insights/collect/rate_meter.h"
#include "insights/collect/status.h"

namespace cistern::insights {

// Reads the extension cistern_cache, in any of its versions.
class CacheMeter {
 public:
  // `schema` is quoted, and empty where the extension is not installed.
  void use(std::string schema, bool has_sizing);

  // Call it once a second.
  void measure(const Ask& ask, Sample& sample);
  const CacheFacts& facts() const { return facts_; }

 private:
  void read_curve(const Ask& ask);

  std::string schema_;
  std::int64_t ticks_to_curve_ = 0;
  RateMeter rates_;
  CacheFacts facts_;
};

}  // namespace cistern::insights
