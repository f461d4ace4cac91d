#include "library.h"

#include "cache/intercept/fake_host.h"
#include "cache/intercept/hooks.h"

namespace cistern::cache {
namespace {

struct Attached {
  Folder folder;
  std::unique_ptr<Store> store = Store::open(folder, 1024).value();
  FakeHost host;
  TempSpace::Counters counters{};
  TempSpace temp{folder, counters, store->health(), host};
  FileCalls calls{{*store, host, Layout("PG_15_1")}, temp};
};

Attached* attached = nullptr;

}  // namespace

void attach_cache(const char* directory) {
  attached = new Attached{Folder::open(directory).value()};
  install_hooks(attached->calls).value();
}

uint64_t cached_pages() {
  attached->store->drain(std::chrono::minutes(1));
  return attached->store->index().used();
}

}  // namespace cistern::cache
