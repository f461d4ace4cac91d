// The index as it is saved for a restart, and as it is listed for a standby or a refill.

#include <filesystem>
#include <fstream>
#include <sstream>

#include "cache/store/key_batch.h"
#include "cache/store/page_list.h"
#include "cache/store/saved_index.h"
#include "target.h"

namespace cistern::fuzz {
namespace {

using namespace cache;

struct TemporaryFolder {
  TemporaryFolder() { require(mkdtemp(path.data()) != nullptr, "a temporary folder can be made"); }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path = std::filesystem::temp_directory_path() / "cistern-fuzz-XXXXXX";
};

// Each three bytes are a place and what to change there. A change of zero cuts the file short.
bool damage(const std::string& path, std::string_view changes) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  std::string bytes = contents.str();
  while (changes.size() >= 3 && !bytes.empty()) {
    const unsigned high = take_choice(changes);
    const std::size_t place = (high << 8 | take_choice(changes)) % bytes.size();
    const unsigned change = take_choice(changes);
    bytes[place] = static_cast<char>(bytes[place] ^ change);
    if (change == 0) bytes.resize(place);
  }
  std::ofstream(path, std::ios::binary) << bytes;
  return bytes != contents.view();
}

// No fuzzer would find the checksum, so the file is one that was saved. The input is a count, that
// many bytes of damage to the file, and then the slots, which may hold anything.
void cache_index(std::string_view input) {
  static const TemporaryFolder directory;
  static const Folder folder = Folder::open(directory.path).value();
  const ClusterState cluster{1, 2, true, [](const Segment&) { return FileStamp{1, 2, 3, 4}; }};
  const std::size_t count = take_choice(input) % 16;
  const std::string_view changes = input.substr(0, count);
  input.remove_prefix(changes.size());

  auto store = Store::open(folder, 2 * kWays).value();
  const auto slots = std::as_writable_bytes(store->index().slots());
  input.copy(reinterpret_cast<char*>(slots.data()), slots.size());
  store->recover(std::nullopt);
  const std::string keys = KeyBatch::collect(store->index(), 0).encode();
  require(save_index(folder, *store, cluster).has_value(), "an index can be saved");
  const bool damaged = damage(folder.path_of("index"), changes);

  store = Store::open(folder, 2 * kWays).value();
  const bool used = load_index(folder, *store, cluster).value().discarded_because.empty();
  const KeyBatch loaded = KeyBatch::collect(store->index(), 0);
  require(used != damaged, "an index is used if and only if it is intact");
  require(used ? loaded.encode() == keys : loaded.runs.empty(), "all its pages come back, or none");
}

void cache_keys(std::string_view input) {
  const auto batch = KeyBatch::decode(input);
  if (!batch) return;
  for (const PageRun& run : batch->runs) {
    require(run.first.fork.number < kForkCount &&
                std::uint64_t{run.first.block % kSegmentPages} + run.count <= kSegmentPages,
            "a run lies in one file");
  }
  const auto again = KeyBatch::decode(batch->encode());
  require(again && again->runs == batch->runs, "a batch of keys survives a round trip");
}

// The input follows a true header, since the header's own checks would turn most inputs away.
void cache_list(std::string_view input) {
  static const TemporaryFolder directory;
  const std::uint32_t levels = take_choice(input);
  const std::array<std::uint32_t, 4> header = {
      1, levels, static_cast<std::uint32_t>(input.size() / sizeof(Extent)), 0};
  std::ofstream(directory.path + "/cistern_cache.list", std::ios::binary)
      << "CISTLIST" << std::string_view(reinterpret_cast<const char*>(&header), sizeof header)
      << input;
  ListReader list = ListReader::open(directory.path).value();
  for (std::uint32_t level = Heat::kHighestLevel; !list.done();) {
    const auto extents = list.next();
    for (const Extent& extent : extents.value()) {
      require(extent.first.fork.number < kForkCount && extent.first.block % kExtentPages == 0,
              "an extent lies in one file");
      require(extent.level <= level, "the most read come first");
      level = extent.level;
    }
  }
}

}  // namespace

std::vector<Target> targets() {
  return {{"cache_index", cache_index}, {"cache_keys", cache_keys}, {"cache_list", cache_list}};
}

}  // namespace cistern::fuzz
