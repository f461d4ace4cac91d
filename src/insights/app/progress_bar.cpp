#include "insights/app/progress_bar.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "insights/text/units.h"

namespace cistern::insights {

ProgressBar::~ProgressBar() {
  if (next_drawing_ != started_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::update(std::int64_t done, std::int64_t total) {
  constexpr int kCells = 30;
  const Clock::time_point now = Clock::now();
  if (now < next_drawing_) return;
  next_drawing_ = now + std::chrono::milliseconds(100);

  const double megabytes = static_cast<double>(done) / 1e6;
  const double seconds = std::chrono::duration<double>(now - started_).count();
  std::string text = "Reading ";
  if (total > 0) {
    const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
    const int full = static_cast<int>(share * kCells);
    text += fmt::format("{:█<{}}{:░<{}} {:3.0f}%  ", "", full, "", kCells - full, share * 100);
  }
  text += fmt::format("{} MB, {} MB/s", number_text(megabytes), number_text(megabytes / seconds));
  std::fprintf(stderr, "\r%s\x1b[K", text.c_str());
}

}  // namespace cistern::insights
