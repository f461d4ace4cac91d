#include "cache/intercept/hooks.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>

namespace cistern::cache {
namespace {

// libc's other ways to change a file, or to reach one under a name that we would not recognize.
constexpr auto kUnhandledCalls = std::to_array<std::string_view>({
    "aio_write", "creat",    "fallocate",   "io_submit",  "lio_listio",   "linkat",    "openat",
    "openat2",   "pwritev2", "pwritev64v2", "remove",     "renameat",     "renameat2", "sendfile",
    "splice",    "unlinkat", "writev",      "__openat_2", "__openat64_2",
});

// Every supported server makes these calls. If one is missing, its calls are bound some other way.
constexpr auto kRequiredCalls =
    std::to_array<std::string_view>({"open", "close", "pread", "pwrite", "ftruncate", "unlink"});

FileCalls* hooked_calls = nullptr;

// The server may read errno after a call that succeeded, expecting what it had put there.
template <auto Method, typename... Arguments>
// NOLINTNEXTLINE(bugprone-exception-escape): variant::emplace has a throw that it never reaches.
auto forward(Arguments... arguments) noexcept {
  const int before = errno;
  const auto result = (hooked_calls->*Method)(arguments...);
  if (result >= 0) errno = before;
  return result;
}

int hook_open(const char* path, int flags, ...) {
  mode_t mode = 0;
  if ((flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE) {
    va_list rest;
    va_start(rest, flags);
    mode = va_arg(rest, mode_t);
    va_end(rest);
  }
  return forward<&FileCalls::open>(path, flags, mode);
}

ssize_t hook_preadv(int fd, const iovec* parts, int count, off_t offset) {
  return forward<&FileCalls::preadv>(fd, std::span(parts, count), offset);
}

ssize_t hook_pwritev(int fd, const iovec* parts, int count, off_t offset) {
  return forward<&FileCalls::pwritev>(fd, std::span(parts, count), offset);
}

ssize_t hook_pread(int fd, void* bytes, size_t length, off_t offset) {
  const iovec part{bytes, length};
  return hook_preadv(fd, &part, 1, offset);
}

ssize_t hook_pwrite(int fd, const void* bytes, size_t length, off_t offset) {
  const iovec part{const_cast<void*>(bytes), length};
  return hook_pwritev(fd, &part, 1, offset);
}

// What stat compiles to against glibc before 2.33.
int hook_xstat(int /*version*/, const char* path, struct stat* status) {
  return forward<&FileCalls::stat>(path, status);
}

template <typename Function>
void* address_of(Function* function) {
  return reinterpret_cast<void*>(function);
}

template <auto Method, typename Return, typename... Arguments>
void* forwarder(Return (FileCalls::* /*signature*/)(Arguments...)) {
  Return (*function)(Arguments...) = forward<Method, Arguments...>;
  return address_of(function);
}

template <auto Method>
void* hook() {
  return forwarder<Method>(Method);
}

// On 64-bit systems, pwrite64 is pwrite and so on.
std::string_view base_name(std::string_view name) {
  if (name.ends_with("64")) name.remove_suffix(2);
  return name;
}

void* hook_for(std::string_view name) {
  const std::initializer_list<std::pair<std::string_view, void*>> hooks = {
      {"open", address_of(hook_open)},
      {"__open_2", address_of(hook_open)},
      {"__open64_2", address_of(hook_open)},
      {"close", hook<&FileCalls::close>()},
      {"pread", address_of(hook_pread)},
      {"preadv", address_of(hook_preadv)},
      {"pwrite", address_of(hook_pwrite)},
      {"pwritev", address_of(hook_pwritev)},
      {"write", hook<&FileCalls::write>()},
      {"copy_file_range", hook<&FileCalls::copy_file_range>()},
      {"ftruncate", hook<&FileCalls::ftruncate>()},
      {"truncate", hook<&FileCalls::truncate>()},
      {"unlink", hook<&FileCalls::unlink>()},
      {"rename", hook<&FileCalls::rename>()},
      {"stat", hook<&FileCalls::stat>()},
      {"__xstat", address_of(hook_xstat)},
      {"posix_fallocate", hook<&FileCalls::posix_fallocate>()},
      {"posix_fadvise", hook<&FileCalls::posix_fadvise>()},
  };
  for (const auto& [hooked, function] : hooks) {
    if (hooked == base_name(name)) return function;
  }
  return nullptr;
}

}  // namespace

Result<void> check_imports(std::span<const Import> imports, IoUring io_uring) {
  for (const Import& import : imports) {
    if (std::ranges::count(kUnhandledCalls, base_name(import.name)) > 0 ||
        (io_uring == IoUring::Unknown && import.name.starts_with("io_uring_"))) {
      return std::unexpected("the server calls " + std::string(import.name) +
                             "(), which could change a file without the cache seeing it");
    }
  }
  for (const std::string_view name : kRequiredCalls) {
    const auto matches = [&](const Import& import) { return base_name(import.name) == name; };
    if (std::ranges::none_of(imports, matches)) {
      return std::unexpected("the server does not take " + std::string(name) +
                             "() from a shared library");
    }
  }
  return {};
}

Result<void> install_hooks(FileCalls& calls) {
  hooked_calls = &calls;
  for (const Import& import : executable_imports()) {
    void* replacement = hook_for(import.name);
    if (replacement == nullptr) continue;
    if (auto bound = rebind(import, replacement); !bound) return bound;
  }
  return {};
}

}  // namespace cistern::cache
