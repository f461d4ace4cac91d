#include "insights/logs/input.h"

#include <archive.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <optional>

namespace cistern::insights {
namespace {

// Small enough to stay in the processor's cache between the kernel's copy and our reading.
constexpr std::size_t kReadSize = 128 * 1024;

// Windows PowerShell's `>` and Notepad's "Unicode" write UTF-16.
class Utf16Decoder {
 public:
  // The decoder for a file that starts with `head`, if it is UTF-16.
  static std::optional<Utf16Decoder> detect(std::string_view head) {
    if (head.size() < 4) return std::nullopt;
    const auto zeros_at = [&](std::size_t at) {
      return head[at] == 0 && head[at + 2] == 0 && head[1 - at] != 0 && head[3 - at] != 0;
    };
    if (head.starts_with("\xFF\xFE") || zeros_at(1)) return Utf16Decoder(false);
    if (head.starts_with("\xFE\xFF") || zeros_at(0)) return Utf16Decoder(true);
    return std::nullopt;
  }

  std::string_view decode(std::string_view bytes) {
    text_.clear();
    for (const char c : bytes) {
      const auto byte = static_cast<unsigned char>(c);
      if (!first_byte_) {
        first_byte_ = byte;
        continue;
      }
      add_unit(big_endian_ ? *first_byte_ << 8 | byte : byte << 8 | *first_byte_);
      first_byte_.reset();
    }
    return text_;
  }

 private:
  explicit Utf16Decoder(bool big_endian) : big_endian_(big_endian) {}

  void add_unit(unsigned code) {
    if (code >= 0xD800 && code < 0xDC00) {
      high_surrogate_ = code - 0xD800;
      return;
    }
    if (code >= 0xDC00 && code < 0xE000) code = 0x10000 + (high_surrogate_ << 10) + code - 0xDC00;
    static constexpr unsigned kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text_ += static_cast<char>(kLeads[following] | code >> (6 * following));
    while (following-- > 0) text_ += static_cast<char>(0x80 | (code >> (6 * following) & 0x3F));
  }

  bool big_endian_;
  std::optional<unsigned> first_byte_;
  unsigned high_surrogate_ = 0;
  std::string text_;
};

std::string archive_failure(archive* stream) {
  if (archive_errno(stream) == ENOENT || archive_errno(stream) == EACCES) {
    return std::strerror(archive_errno(stream));
  }
  const char* message = archive_error_string(stream);
  return message == nullptr ? "the compressed data is damaged or cut short" : message;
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
  archive_read_support_format_raw(stream);
  archive_read_support_format_empty(stream);

  const int opened = path == "-" ? archive_read_open_fd(stream, STDIN_FILENO, kReadSize)
                                 : archive_read_open_filename(stream, path.c_str(), kReadSize);
  if (opened != ARCHIVE_OK) return failure(archive_failure(stream));
  archive_entry* entry = nullptr;
  int status = archive_read_next_header(stream, &entry);

  std::optional<Utf16Decoder> utf16;
  while (status == ARCHIVE_OK) {
    const void* data = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    status = archive_read_data_block(stream, &data, &size, &offset);
    if (status != ARCHIVE_OK) break;
    const std::string_view piece(static_cast<const char*>(data), size);
    if (offset == 0) utf16 = Utf16Decoder::detect(piece);
    if (!reader(utf16 ? utf16->decode(piece) : piece, archive_filter_bytes(stream, -1))) return {};
  }
  if (status != ARCHIVE_EOF) return failure(archive_failure(stream));
  return {};
}

}  // namespace cistern::insights
