#include "cache/store/key_batch.h"

#include <algorithm>
#include <charconv>

namespace cistern::cache {
namespace {

constexpr uint32_t kBatchVersion = 1;
constexpr size_t kKeysPerBatch = 8192;
constexpr uint64_t kSetsPerBatch = 65536;

void append_line(std::string& text, std::initializer_list<uint64_t> numbers) {
  for (const uint64_t number : numbers) text += std::to_string(number) + ' ';
  text.back() = '\n';
}

template <typename Number>
bool take_number(std::string_view& text, Number& number) {
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end == last || (*end != ' ' && *end != '\n')) return false;
  text = {end + 1, last};
  return true;
}

template <typename... Numbers>
bool take_numbers(std::string_view& text, Numbers&... numbers) {
  return (take_number(text, numbers) && ...);
}

}  // namespace

KeyBatch KeyBatch::collect(Index& index, uint64_t first_set) {
  KeyBatch batch{.set_count = index.set_count()};
  batch.next_set = std::min(first_set, batch.set_count);  // The cache may have shrunk.
  const uint64_t end = std::min(batch.set_count, first_set + kSetsPerBatch);
  std::vector<PageKey> keys;
  while (batch.next_set < end && keys.size() < kKeysPerBatch) {
    std::array<PageKey, kWays> room;
    std::ranges::copy(index.list(batch.next_set++, room), std::back_inserter(keys));
  }

  std::ranges::sort(keys);
  for (const PageKey& key : keys) {
    const bool continues = !batch.runs.empty() && key.block % kSegmentPages != 0 &&
                           batch.runs.back().first + batch.runs.back().count == key;
    if (!continues) batch.runs.push_back({key, 0});
    ++batch.runs.back().count;
  }
  return batch;
}

std::string KeyBatch::encode() const {
  std::string text;
  append_line(text, {kBatchVersion, next_set, set_count});
  for (const auto& [first, count] : runs) {
    const Fork& fork = first.fork;
    append_line(text,
                {fork.tablespace, fork.database, fork.relation, fork.number, first.block, count});
  }
  return text;
}

Result<KeyBatch> KeyBatch::decode(std::string_view text) {
  const std::unexpected<std::string> malformed("the writer's list of pages is malformed");
  uint32_t version = 0;
  if (!take_numbers(text, version)) return malformed;
  if (version != kBatchVersion) {
    return std::unexpected("the writer lists its pages in format " + std::to_string(version) +
                           ", which this release does not know");
  }
  KeyBatch batch;
  if (!take_numbers(text, batch.next_set, batch.set_count) || batch.set_count == 0 ||
      batch.next_set > batch.set_count) {
    return malformed;
  }
  while (!text.empty()) {
    auto& [first, count] = batch.runs.emplace_back();
    Fork& fork = first.fork;
    if (!take_numbers(text, fork.tablespace, fork.database, fork.relation, fork.number, first.block,
                      count) ||
        fork.number >= kForkCount || count > kSegmentPages - first.block % kSegmentPages) {
      return malformed;
    }
  }
  return batch;
}

}  // namespace cistern::cache
