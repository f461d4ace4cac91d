#include "insights/logs/input.h"

#include <archive.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <optional>

#include "insights/text/encoding.h"

namespace cistern::insights {
namespace {

// Small enough to stay in the processor's cache between the kernel's copy and our reading.
constexpr std::size_t kReadSize = 128 * 1024;

std::string archive_failure(archive* stream) {
  if (archive_errno(stream) == ENOENT || archive_errno(stream) == EACCES) {
    return std::strerror(archive_errno(stream));
  }
  const char* message = archive_error_string(stream);
  return message == nullptr ? "the compressed data is damaged or cut short" : message;
}

const char* archive_kind(archive* stream) {
  switch (archive_format(stream) & ARCHIVE_FORMAT_BASE_MASK) {
    case ARCHIVE_FORMAT_ZIP: return "zip";
    case ARCHIVE_FORMAT_7ZIP: return "7-Zip";
    case ARCHIVE_FORMAT_RAR:
    case ARCHIVE_FORMAT_RAR_V5: return "RAR";
    default: return nullptr;
  }
}

}  // namespace

Result<> read_log(const std::string& path, const PieceReader& reader) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> owner(archive_read_new(),
                                                                     archive_read_free);
  archive* const stream = owner.get();
  archive_read_support_filter_gzip(stream);
  archive_read_support_filter_zstd(stream);
  archive_read_support_filter_xz(stream);
  archive_read_support_filter_bzip2(stream);
  archive_read_support_filter_lz4(stream);
  // These are known only so that they can be refused by name.
  archive_read_support_format_zip_streamable(stream);
  archive_read_support_format_7zip(stream);
  archive_read_support_format_rar(stream);
  archive_read_support_format_rar5(stream);
  archive_read_support_format_raw(stream);
  archive_read_support_format_empty(stream);

  const int opened = path == "-" ? archive_read_open_fd(stream, STDIN_FILENO, kReadSize)
                                 : archive_read_open_filename(stream, path.c_str(), kReadSize);
  if (opened != ARCHIVE_OK) return failure(archive_failure(stream));
  archive_entry* entry = nullptr;
  int status = archive_read_next_header(stream, &entry);
  if (const char* const kind = archive_kind(stream)) {
    return failure(fmt::format("it is a {} archive; unpack it, and name the logs in it", kind));
  }

  std::optional<TextDecoder> decoder;  // none for UTF-8, of which only names need decoding
  while (status == ARCHIVE_OK) {
    const void* data = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    status = archive_read_data_block(stream, &data, &size, &offset);
    if (status != ARCHIVE_OK) break;
    std::string_view piece(static_cast<const char*>(data), size);
    if (offset == 0) {
      const char* const encoding = take_signature(piece);
      if (std::string_view(encoding) != "UTF-8") decoder.emplace(encoding);
    }
    if (decoder) piece = decoder->decode(piece, false);
    if (!reader(piece, archive_filter_bytes(stream, -1))) return {};
  }
  if (status != ARCHIVE_EOF) return failure(archive_failure(stream));
  return {};
}

}  // namespace cistern::insights
