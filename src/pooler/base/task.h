#pragma once

#include <functional>

namespace cistern {

using Task = std::move_only_function<void()>;

// Takes the result of something that was started earlier.
template <typename Result>
using Callback = std::move_only_function<void(Result)>;

}  // namespace cistern
