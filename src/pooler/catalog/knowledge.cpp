#include "pooler/catalog/knowledge.h"

#include <algorithm>

#include "pooler/catalog/setting_templates.h"
#include "pooler/catalog/setting_tracer.h"
#include "pooler/sql/text.h"

namespace cistern {
namespace {

using Use = Mentions::Use;

// The catalog is confirmed about once a second.
constexpr auto kGoodFor = std::chrono::seconds(2);
constexpr std::size_t kMostLookedUp = 4096;
constexpr unsigned kMostUnusedHolds = 16;
// How long holds go on after a read, however many are unused. The better the evidence that an
// application needs them, the longer.
constexpr auto kHoldsAfterLoneRead = std::chrono::seconds(5);
constexpr auto kHoldsAfterRepeatedRead = std::chrono::minutes(10);
constexpr auto kHoldsAfterMiss = std::chrono::hours(25);

struct Found {
  const NameEntry* entry = nullptr;
  bool sure = true;
};

Found find(const Knowledge& knowledge, Use use, std::string_view name) {
  if (use == Use::Schema) return {};
  const NameEntry* entry = knowledge.looked_up ? knowledge.looked_up->find(name) : nullptr;
  if (entry != nullptr) return {entry};
  entry = knowledge.whole ? knowledge.whole->find(name) : nullptr;
  // Every DDL command outdates the catalog, and few of them make an event trigger.
  if (!knowledge.current) return {entry, entry != nullptr && name == kEventTriggers};
  // A name that the catalog lacks may have been made a moment ago.
  if (entry == nullptr) return {nullptr, use == Use::Maybe};
  return {entry, use == Use::Maybe || (use == Use::Call ? entry->is_function : entry->is_relation)};
}

template <typename Visit>
void for_each_operator(const Knowledge& knowledge, const Mentions& mentions, Visit visit) {
  for (const Catalog* catalog : {knowledge.whole.get(), knowledge.looked_up.get()}) {
    if (catalog == nullptr || mentions.empty()) continue;
    for (const auto& [symbols, traits] : catalog->operators) {
      if ((symbols & ~mentions.operators()) == 0) visit(*traits);
    }
  }
}

void add_strings(const Knowledge& knowledge, SqlEffects& effects) {
  effects.mentions.for_each([&](Use use, std::string_view name) {
    const NameEntry* entry = use == Use::Call ? find(knowledge, use, name).entry : nullptr;
    if (entry == nullptr) return;
    if (const auto& traits = entry->traits[index_of(Reach::Strings)]) traits->add_to(effects);
  });
}

}  // namespace

bool Knowledge::resolve(SqlEffects& effects, std::vector<std::string>* unknown) const {
  bool sure = true;
  const auto miss = [&](std::string_view name) {
    sure = false;
    if (unknown != nullptr && std::ranges::count(*unknown, name) == 0) unknown->emplace_back(name);
  };
  effects.mentions.for_each([&](Use use, std::string_view name) {
    const Found found = find(*this, use, name);
    const bool stays_traceable = use == Use::Call && !effects.has(effect::kUntraceable) &&
                                 effects.has(Fact::Kind::Traced, name);
    if (found.entry != nullptr) found.entry->add_to(effects, use);
    if (stays_traceable) effects.flags &= ~effect::kUntraceable;
    if (!found.sure) miss(name);
    if (use == Use::Call && effects.has(effect::kHands)) {
      const bool is_known = found.sure && found.entry != nullptr;
      effects.flags |= effect::of_handing(effects.flags,
                                          is_known ? found.entry->flags_of(use) : effect::kOpaque);
    }
  });
  for_each_operator(*this, effects.mentions, [&](const Traits& traits) { traits.add_to(effects); });
  if (effects.has(effect::kDynamicSql)) add_strings(*this, effects);
  // Any lookup also finds the operators.
  if (!current && !looked_up && effects.mentions.operators() != 0) miss(kEventTriggers);
  return sure;
}

std::optional<SqlEffects> Knowledge::resolve_tracing(std::string_view sql,
                                                     SqlEffects scanned) const {
  const auto find_callee = [this](Use use, std::string_view name) -> SettingTracer::Callee {
    const NameEntry* entry = find(*this, use, name).entry;
    if (entry == nullptr || (entry->flags_of(use) & effect::kUntraceable) == 0) return {};
    const Helper* helper = entry->helper();
    return {true, helper != nullptr ? helper->sources.get() : nullptr};
  };
  const effect::Flags reached =
      as_last_known().flags_reached_by(scanned.mentions).value_or(effect::kOpaque);
  const auto found = SettingTracer(find_callee, reached).trace_request(sql);
  if (!found) return std::nullopt;
  scanned.flags &= ~effect::kUntraceable;
  scanned.merge(*found);
  resolve(scanned);
  std::erase_if(scanned.facts, [](const Fact& fact) { return fact.kind == Fact::Kind::Traced; });
  return scanned;
}

void Knowledge::add_named_settings(std::string_view sql, SqlEffects& effects) const {
  const auto templates_of = [this](std::string_view name) -> const SettingTemplates* {
    const NameEntry* entry = find(*this, Use::Call, name).entry;
    const Helper* helper = entry != nullptr ? entry->helper() : nullptr;
    return helper != nullptr ? &helper->templates : nullptr;
  };
  const auto calls =
      calls_in(sql, [&](std::string_view name) { return templates_of(name) != nullptr; });
  for (Fact& fact : settings_named_by(calls, templates_of)) effects.add(std::move(fact));
}

std::vector<std::string> Knowledge::custom_settings() const {
  std::vector<std::string> names;
  for (const Catalog* catalog : {whole.get(), looked_up.get(), lapsed.get()}) {
    if (catalog != nullptr) std::ranges::copy(catalog->custom_settings, std::back_inserter(names));
  }
  return names;
}

bool Knowledge::is_plain(const Mentions& mentions) const {
  bool plain = current || looked_up || mentions.operators() == 0;
  mentions.for_each([&](Use use, std::string_view name) {
    const auto [entry, sure] = find(*this, use, name);
    plain &= sure && (entry == nullptr || !entry->does_anything(use));
  });
  for_each_operator(*this, mentions,
                    [&](const Traits& traits) { plain &= !traits.touches_session(); });
  return plain;
}

std::optional<effect::Flags> Knowledge::flags_reached_by(const Mentions& mentions) const {
  bool known = current || looked_up || mentions.operators() == 0;
  effect::Flags flags = 0;
  mentions.for_each([&](Use use, std::string_view name) {
    const auto [entry, sure] = find(*this, use, name);
    known &= sure;
    if (entry != nullptr) flags |= entry->flags_of(use);
  });
  for_each_operator(*this, mentions, [&](const Traits& traits) { flags |= traits.flags; });
  return known ? std::optional(flags) : std::nullopt;
}

bool Knowledge::has_relation(std::string_view name) const {
  const NameEntry* entry = find(*this, Use::Maybe, name).entry;
  return entry != nullptr && entry->is_relation;
}

bool Knowledge::may_have_function(std::string_view name) const {
  const NameEntry* entry = find(*this, Use::Maybe, name).entry;
  return !whole || (entry != nullptr && entry->is_function);
}

std::shared_ptr<const Knowledge> KnowledgeStore::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

void KnowledgeStore::publish(Knowledge knowledge) {
  latest_ = std::make_shared<const Knowledge>(std::move(knowledge));
  address_.store(latest_.get(), std::memory_order_release);
}

void KnowledgeStore::publish_lapsed(std::uint64_t epoch) {
  const Knowledge& old = *latest_;
  publish(
      {.whole = old.whole, .epoch = epoch, .lapsed = old.looked_up ? old.looked_up : old.lapsed});
}

void KnowledgeStore::outdate() {
  const std::lock_guard lock(mutex_);
  publish_lapsed(latest_->epoch + 1);
}

// What is looked up from now on is good for as long again.
void KnowledgeStore::expire(Time now) {
  const std::lock_guard lock(mutex_);
  if (now <= good_until_.load()) return;
  good_until_ = now + kGoodFor;
  publish_lapsed(latest_->epoch);
}

void KnowledgeStore::add_looked_up(Catalog catalog, std::uint64_t epoch) {
  if (catalog.reads_old_sequences) note_sequence_reader();
  const std::lock_guard lock(mutex_);
  if (epoch != latest_->epoch) return;
  if (const Catalog* old = latest_->looked_up.get(); old && old->names.size() < kMostLookedUp) {
    catalog.names.insert(old->names.begin(), old->names.end());
    for (const std::string& name : old->custom_settings) {
      if (std::ranges::count(catalog.custom_settings, name) == 0) {
        catalog.custom_settings.push_back(name);
      }
    }
  }
  Knowledge knowledge = *latest_;
  knowledge.looked_up = std::make_shared<const Catalog>(std::move(catalog));
  publish(std::move(knowledge));
}

void KnowledgeStore::set_whole(std::shared_ptr<const Catalog> whole, std::uint64_t epoch,
                               Time now) {
  const std::lock_guard lock(mutex_);
  const bool current = epoch == latest_->epoch;
  if (current) good_until_ = now + kGoodFor;
  publish({std::move(whole), current ? nullptr : latest_->looked_up, current, latest_->epoch});
}

void KnowledgeStore::confirm(std::uint64_t epoch, Time now) {
  const std::lock_guard lock(mutex_);
  if (epoch != latest_->epoch) return;
  good_until_ = now + kGoodFor;
  if (!latest_->current) publish({latest_->whole, latest_->looked_up, true, epoch});
}

void KnowledgeStore::note_sequence_read() {
  const Time now = roughly_now();
  const bool repeats = now < remembers_read_until_.exchange(now + kHoldsAfterRepeatedRead);
  holds_until_ = now + (repeats ? kHoldsAfterRepeatedRead : kHoldsAfterLoneRead);
  renew_missed_sequence();
  unused_holds_ = 0;
}

void KnowledgeStore::note_missed_sequence() {
  remembers_miss_until_ = roughly_now() + kHoldsAfterMiss;
}

void KnowledgeStore::renew_missed_sequence() {
  if (roughly_now() < remembers_miss_until_.load()) note_missed_sequence();
}

bool KnowledgeStore::should_hold_sequences(const Knowledge& knowledge) const {
  if (roughly_now() < std::max(holds_until_.load(), remembers_miss_until_.load())) return true;
  return (may_read_sequences_ || knowledge.reads_old_sequences()) &&
         unused_holds_ < kMostUnusedHolds;
}

}  // namespace cistern
