#include "cache/extension/chores.h"

#include "cache/extension/capacity.h"
#include "cache/extension/settings.h"
#include "cache/intercept/storage_timer.h"
#include "cache/store/sizing.h"
// Last, as it asks.
#include "cache/extension/server.h"

extern "C" {
#include <utils/timestamp.h>
}

namespace cistern::cache {
namespace {

constexpr Clock::duration kAtOnce{};
constexpr Clock::duration kFirstRetry = std::chrono::seconds(1);
constexpr Clock::duration kLongestRetry = std::chrono::minutes(1);
constexpr Clock::duration kLongestLastSave = std::chrono::seconds(3);

}  // namespace

Clock::duration RetryChore::step() {
  Health& health = store_.health();
  const Suspension reason = health.suspension();
  if (reason == Suspension::None || reason == Suspension::Errors) {
    next_try_.reset();
    return kNothingToDo;
  }
  if (!next_try_) {
    ereport(WARNING, errmsg("cistern_cache has stopped using its disk: %s", describe(reason)),
            errdetail("Storage is used instead, and the disk will be tried again."));
    // A disk that passes the test and fails under load is tried less and less often.
    if (Clock::now() - resumed_ > 10 * kLongestRetry) interval_ = {};
  } else if (Clock::now() < *next_try_) {
    return *next_try_ - Clock::now();
  } else if (const auto time = store_.disk().try_out(store_.index().side());
             time && *time <= store_.demand().allowance(1)) {
    health.retry();
    next_try_.reset();
    resumed_ = Clock::now();
    ereport(LOG, errmsg("cistern_cache uses its disk again"));
    return kAtOnce;
  }
  interval_ = std::clamp(2 * interval_, kFirstRetry, kLongestRetry);
  next_try_ = Clock::now() + interval_;
  return interval_;
}

Clock::duration TimingChore::step() {
  if (Clock::now() < next_) return kNothingToDo;
  for (const Access access : kAccesses) {
    const uint64_t hits = cache_.store->demand().hits(access);
    if (std::exchange(hits_seen_[access], hits) == hits) continue;
    time_storage(*cache_.store, cache_.layout, access);
    // Often at first, so that no one read decides the mean for long.
    rounds_ = std::min(rounds_ + 1, 30);
    next_ = Clock::now() + std::chrono::seconds(rounds_ < 30 ? 1 : 30);
  }
  return kNothingToDo;
}

// A cache that is off has just failed to get the size that the present settings ask for.
ResizeChore::ResizeChore(Runtime& cache)
    : cache_(cache),
      resize_(cache.folder, *cache.store),
      settings_seen_(cache.is_on() ? 0 : PgReloadTime) {}

void ResizeChore::begin() {
  const uint64_t from = cache_.store->index().capacity();
  const uint64_t to = wanted_capacity(cache_.folder, from);
  if (from == to) return;
  auto begun = check_memory_for_resize(from, to);
  if (begun) begun = resize_.begin(to);
  if (!begun) {
    cache_.set_problem(begun.error());
    ereport(WARNING,
            errmsg("cistern_cache stays at %lld MB: %s", megabytes(from), begun.error().c_str()));
    return;
  }
  cache_.set_problem("");
  ereport(LOG, errmsg("cistern_cache is changing its size from %lld to %lld MB", megabytes(from),
                      megabytes(to)));
  if (!resize_.under_way()) finish();
}

void ResizeChore::finish() {
  cache_.measure_temp_space();
  const Index& index = cache_.store->index();
  ereport(LOG, errmsg("cistern_cache has changed its size, with %lld of %lld MB in use",
                      megabytes(index.used()), megabytes(index.capacity())));
}

Clock::duration ResizeChore::step() {
  if (!cache_.folder || cache_.store->health().suspended()) return kNothingToDo;
  if (!resize_.under_way() && std::exchange(settings_seen_, PgReloadTime) != PgReloadTime) begin();
  if (!resize_.under_way()) return kNothingToDo;
  const bool moved = resize_.step();
  cache_.shared->resize_progress = resize_.under_way() ? resize_.progress() : 0;
  if (!resize_.under_way()) finish();
  return moved ? kAtOnce : std::chrono::milliseconds(10);
}

void ListChore::end_refill(const char* problem) {
  refill_.reset();
  cache_.shared->refill = RefillState::Over;
  const uint64_t pages = cache_.shared->pages_refilled;
  if (problem != nullptr) {
    ereport(LOG, errmsg("cistern_cache cannot refill from its list of pages: %s", problem));
  } else if (pages > 0) {
    ereport(LOG, errmsg("cistern_cache has refilled %lld MB from storage", megabytes(pages)));
  }
}

Clock::duration ListChore::refill_step() {
  if (!refill_) {
    auto list = ListReader::open(DataDir);
    if (!list) {
      end_refill(list.error().c_str());
      return kAtOnce;
    }
    refill_.emplace(std::move(*list), *cache_.store, cache_.calls);
    auto expected = RefillState::Due;
    cache_.shared->refill.compare_exchange_strong(expected, RefillState::Running);
  }
  const auto start = Clock::now();
  if (start < next_read_) return next_read_ - start;
  const auto step = refill_->step();
  if (step) {
    cache_.shared->pages_refilled += step->loaded;
    cache_.shared->refill_progress = refill_->progress();
    // Oversleeping is made up for, but a long pause earns no burst.
    next_read_ =
        std::max(next_read_, start - std::chrono::milliseconds(20)) +
        Clock::duration(std::chrono::seconds(step->read)) / settings().refill_pages_per_second;
  }
  if (!step || refill_->done()) end_refill(step ? nullptr : step.error().c_str());
  return kAtOnce;
}

// A cache that is not yet refilled, or is out of use, would replace a good list by a poor one.
bool ListChore::may_save() const {
  return settings().list_interval_ms > 0 && cache_.shared->refill == RefillState::Over &&
         cache_.store->serving() && cache_.store->index().leaving_capacity() == 0;
}

uint64_t ListChore::activity() const {
  return cache_.store->counters().pages_written + cache_.shared->total.load().tier_hits +
         cache_.store->index().used();
}

void ListChore::report(const std::string& problem) {
  writer_.reset();
  if (std::exchange(failing_, true)) return;
  ereport(WARNING, errmsg("cistern_cache could not save its list of pages: %s", problem.c_str()));
}

void ListChore::begin_save() {
  last_save_ = Clock::now();
  last_save_took_ = {};
  if (std::exchange(activity_saved_, activity()) == activity() && !failing_) return;
  auto writer = ListWriter::create(DataDir);
  if (writer) {
    writer_.emplace(std::move(*writer));
  } else {
    report(writer.error());
  }
}

void ListChore::save_step() {
  const auto start = Clock::now();
  const auto whole = writer_->step(cache_.store->index(), cache_.store->demand().heat());
  last_save_took_ += Clock::now() - start;
  if (!whole) {
    report(whole.error());
  } else if (*whole) {
    writer_.reset();
    failing_ = false;
    cache_.store->demand().heat().age();
  }
}

Clock::duration ListChore::step() {
  if (cache_.shared->refill != RefillState::Over && settings().refill_pages_per_second == 0) {
    end_refill(nullptr);
  }
  if (cache_.shared->refill != RefillState::Over) {
    const bool ready = cache_.store->serving() && cache_.store->index().leaving_capacity() == 0;
    return ready ? refill_step() : kNothingToDo;
  }
  refill_.reset();  // cistern_cache_reset() may have ended it.
  if (!may_save()) {
    writer_.reset();
    return kNothingToDo;
  }
  // However large the cache, listing it takes no more than 2% of the time.
  const auto due =
      last_save_ + std::max<Clock::duration>(std::chrono::milliseconds(settings().list_interval_ms),
                                             50 * last_save_took_);
  if (!writer_ && Clock::now() < due) return due - Clock::now();
  writer_ ? save_step() : begin_save();
  return kAtOnce;
}

void ListChore::save_now() {
  if (!may_save() || last_save_took_ > kLongestLastSave) return;
  if (!writer_) begin_save();
  for (const auto end = Clock::now() + kLongestLastSave; writer_ && Clock::now() < end;) {
    save_step();
  }
}

}  // namespace cistern::cache
