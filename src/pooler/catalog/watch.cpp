#include "pooler/catalog/watch.h"

#include <algorithm>

#include "pooler/wire/message.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPeriod = 1s;
constexpr Duration kAfterFailure = 5s;
// Each of the two versions gets at most one part in this many of a core.
constexpr int kRestPerWork = 250;
// A slow answer may only mean a busy or distant server, which must not put the next look off. So a
// checksum counts as no more work than this for each of its rows.
constexpr Duration kMostWorkPerRow = 2us;
constexpr Duration kLongestRest = 60s;

void add_rows(std::string_view replies, CatalogBuilder& builder) {
  while (const auto message = take_message(replies)) {
    if (message->type == backend::kDataRow) builder.add_data_row(message->body());
  }
}

Duration most_work_for(std::string_view version) {
  return kMostWorkPerRow * static_cast<Duration::rep>(CatalogVersions::rows_in(version));
}

// Others meet a lock or a channel on a server that is idle, and so has yet to be scrubbed. A name
// that was unknown has been looked up before anything ran it.
bool gains_lasting_state(const Catalog& before, const Catalog& after) {
  using namespace effect;
  constexpr Flags kUnscrubbed = kLasting | kLinks | kStatements | kAdvisoryLocks | kChannels;
  return std::ranges::any_of(after.stateful, [&](const StatefulObject& object) {
    const NameEntry* entry = before.find(object.name);
    if (entry == nullptr) return false;
    const auto& old = entry->traits[index_of(object.reach)];
    const Flags gained = object.traits->flags & ~(old ? old->flags : 0);
    return (gained & kUnscrubbed) != 0;
  });
}

}  // namespace

std::optional<CatalogWatch::Query> CatalogWatch::next_query(
    Time now, int server_version, const std::vector<std::string>& state_functions) {
  if (state_functions != state_functions_) {
    state_functions_ = state_functions;
    versions_.reset();
    builder_.reset();
    store_.outdate();
  }
  if (now < due_) return std::nullopt;
  if (builder_) return Query{catalog_part_sql(cursor_, server_version), cursor_ == CatalogCursor{}};
  const auto knowledge = store_.latest();
  epoch_ = knowledge->epoch;
  if (!versions_) {
    builder_.emplace(state_functions_);
    cursor_ = {};
    load_started_ = now;
    return Query{catalog_part_sql(cursor_, server_version), true};
  }
  const bool of_code = !knowledge->current || now >= code_due_;
  const bool of_relations = !knowledge->current || now >= relations_due_;
  if (of_code || of_relations) return Query{catalog_versions_sql(of_code, of_relations), true};
  store_.confirm(epoch_, now);
  due_ = now + kPeriod;
  return std::nullopt;
}

void CatalogWatch::on_replies(std::string_view replies, Duration took, Time now) {
  status_.problem.clear();
  if (!builder_) {
    CatalogBuilder versions;
    add_rows(replies, versions);
    return on_versions(versions.versions(), took, now);
  }
  add_rows(replies, *builder_);
  if (const auto& next = builder_->cursor(); next && *next != cursor_) {
    cursor_ = *next;
    return;
  }
  versions_ = builder_->versions();
  auto whole = std::make_shared<const Catalog>(std::move(*builder_).finish());
  const auto before = store_.latest()->whole;
  alarmed_ |= before && gains_lasting_state(*before, *whole);
  store_.set_whole(std::move(whole), epoch_, now);
  builder_.reset();
  ++status_.loads;
  status_.load_time = elapsed(load_started_, now);
  status_.confirmed_at = now;
  due_ = now + kPeriod;
}

void CatalogWatch::on_versions(const CatalogVersions& found, Duration took, Time now) {
  const bool of_code = !found.code.empty();
  const bool of_relations = !found.relations.empty();
  if (!versions_ || (of_code && found.code != versions_->code) ||
      (of_relations && found.relations != versions_->relations)) {
    if (store_.latest()->current) store_.outdate();
    versions_.reset();
    return;
  }
  // When both were asked for, nearly all of the time was the second's.
  const Duration work = std::min(took, most_work_for(of_relations ? found.relations : found.code));
  const Time next = now + std::min(kRestPerWork * work, kLongestRest) - kPeriod / 2;
  (of_relations ? relations_due_ : code_due_) = next;
  store_.confirm(epoch_, now);
  status_.confirmed_at = now;
  due_ = now + kPeriod;
}

void CatalogWatch::on_failure(std::string reason, Time now) {
  status_.problem = std::move(reason);
  builder_.reset();
  due_ = now + kAfterFailure;
}

void CatalogWatch::on_unsent(Time now) { due_ = now + kPeriod / 10; }

}  // namespace cistern
