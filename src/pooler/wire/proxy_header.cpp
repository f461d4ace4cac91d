#include "pooler/wire/proxy_header.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <string>

#include "pooler/wire/message.h"

namespace cistern {
namespace {

using ParsedHeader = std::expected<std::optional<ProxyHeader>, std::string_view>;

constexpr std::string_view kTextSignature = "PROXY ";
constexpr std::string_view kBinarySignature{"\r\n\r\n\0\r\nQUIT\n", 12};

bool agrees_with(std::string_view bytes, std::string_view signature) {
  return signature.starts_with(bytes.substr(0, signature.size()));
}

// Version 1

std::string_view take_field(std::string_view& line) {
  const std::string_view field = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(field.size() + 1, line.size()));
  return field;
}

bool read_address(std::string_view text, ProxyHeader::Source& into) {
  return !text.contains('\0') && inet_pton(into.ipv6 ? AF_INET6 : AF_INET,
                                           std::string(text).c_str(), into.address.data()) == 1;
}

bool read_port(std::string_view text, ProxyHeader::Source& into) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), into.port);
  return error == std::errc() && end == text.data() + text.size() &&
         (text.size() == 1 || text[0] != '0');
}

ParsedHeader parse_text_header(std::string_view bytes) {
  constexpr std::size_t kLongest = 107;
  const std::size_t end = bytes.substr(0, kLongest).find("\r\n");
  if (end == std::string_view::npos) {
    // Its sender now waits for an answer. Only after UNKNOWN may anything precede the CRLF.
    if (bytes.find('\n') < kLongest && !bytes.starts_with("PROXY UNKNOWN")) {
      return std::unexpected("its line ends with LF, not CRLF");
    }
    if (bytes.size() < kLongest) return std::nullopt;
    return std::unexpected("no CRLF in its first 107 bytes");
  }
  std::string_view line = bytes.substr(kTextSignature.size(), end - kTextSignature.size());
  if (line.starts_with("UNKNOWN")) return ProxyHeader{end + 2};
  const std::string_view protocol = take_field(line);
  if (protocol != "TCP4" && protocol != "TCP6") return std::unexpected("unknown protocol");
  ProxyHeader::Source source{.ipv6 = protocol == "TCP6"};
  ProxyHeader::Source destination = source;
  if (!read_address(take_field(line), source) || !read_address(take_field(line), destination)) {
    return std::unexpected("bad address");
  }
  if (!read_port(take_field(line), source) || !read_port(line, destination)) {
    return std::unexpected("bad port");
  }
  return ProxyHeader{end + 2, source};
}

// Version 2

ParsedHeader parse_binary_header(std::string_view bytes) {
  constexpr std::size_t kFixedSize = 16;
  enum Command : std::uint8_t { Local, Relayed };
  enum Family : std::uint8_t { Ipv4 = 1, Ipv6, Unix };
  enum Transport : std::uint8_t { Tcp = 1, Udp };

  if (bytes.size() < kFixedSize) return std::nullopt;
  Reader fixed(bytes.substr(kBinarySignature.size()));
  const unsigned nibbles = fixed.u16();
  const unsigned command = nibbles >> 8 & 0xf;
  const unsigned family = nibbles >> 4 & 0xf;
  const unsigned transport = nibbles & 0xf;
  const std::size_t size = kFixedSize + fixed.u16();
  if (nibbles >> 12 != 2) return std::unexpected("unknown version");
  if (command > Relayed) return std::unexpected("unknown command");
  if (command == Relayed && (family > Unix || transport > Udp)) {
    return std::unexpected("unknown protocol");
  }
  if (bytes.size() < size) return std::nullopt;
  if (command == Local || transport != Tcp || (family != Ipv4 && family != Ipv6)) {
    return ProxyHeader{size};
  }
  Reader block(bytes.substr(kFixedSize, size - kFixedSize));
  ProxyHeader::Source source{.ipv6 = family == Ipv6};
  const std::size_t width = source.ipv6 ? 16 : 4;
  std::ranges::copy(block.bytes(width), source.address.begin());
  block.bytes(width);
  source.port = block.u16();
  block.u16();
  if (!block.ok()) return std::unexpected("too short for its addresses");
  return ProxyHeader{size, source};
}

}  // namespace

bool may_be_proxy_header(std::string_view bytes) {
  return agrees_with(bytes, kTextSignature) || agrees_with(bytes, kBinarySignature);
}

ParsedHeader parse_proxy_header(std::string_view bytes) {
  if (agrees_with(bytes, kTextSignature)) return parse_text_header(bytes);
  if (agrees_with(bytes, kBinarySignature)) return parse_binary_header(bytes);
  return std::unexpected("no signature");
}

}  // namespace cistern
