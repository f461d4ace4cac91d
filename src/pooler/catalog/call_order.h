#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <string_view>
#include <vector>

#include "pooler/sql/effects.h"

namespace cistern {

// The order in which a function's body makes its calls. It shows which custom settings one call
// reads before another sets them, and so may find undefined.
class CallOrder {
 public:
  // `effects` are those of the body's own text.
  CallOrder(std::string_view body, const SqlEffects& effects);

  bool matters() const { return calls_.size() > 1; }
  // Gives a Fact::ReadsFirst for each. `facts_of` gives all that is known of a function.
  std::vector<Fact> first_reads(
      absl::FunctionRef<std::vector<Fact>(std::string_view)> facts_of) const;

 private:
  std::vector<std::string> calls_;
  // The settings that the body sets itself. Where a SET command stands is not known, so it is taken
  // to come first.
  std::vector<std::string> set_by_command_;
  std::vector<std::string> set_by_call_;
};

}  // namespace cistern
