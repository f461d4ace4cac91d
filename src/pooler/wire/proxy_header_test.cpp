#include "pooler/wire/proxy_header.h"

#include <gtest/gtest.h>

#include <string>

namespace cistern {
namespace {

using namespace std::string_literals;

constexpr ProxyHeader::Source kSource4{false, {192, 0, 2, 7}, 56324};
constexpr ProxyHeader::Source kSource6{
    true, {0x20, 0x01, 0x0d, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xab}, 56324};

std::string binary_header(char command, char protocol, const std::string& block) {
  return "\r\n\r\n\0\r\nQUIT\n"s + command + protocol + static_cast<char>(block.size() >> 8) +
         static_cast<char>(block.size()) + block;
}

std::string address_block(const ProxyHeader::Source& source) {
  const std::size_t width = source.ipv6 ? 16 : 4;
  return std::string(source.address.begin(), source.address.begin() + width) +
         std::string(width, '\x09') + "\xdc\x04\x19\x20";
}

// It must wait for every byte of the header, and take none that follows.
void expect_header(const std::string& header, std::optional<ProxyHeader::Source> source) {
  SCOPED_TRACE(testing::PrintToString(header));
  for (std::size_t size = 0; size < header.size(); ++size) {
    const auto partial = parse_proxy_header(header.substr(0, size));
    ASSERT_TRUE(partial && !*partial) << size;
  }
  for (const std::string& bytes : {header, header + "\0\0\0\x08\r\n"s}) {
    const auto parsed = parse_proxy_header(bytes);
    ASSERT_TRUE(parsed && *parsed);
    EXPECT_EQ((*parsed)->size, header.size());
    EXPECT_EQ((*parsed)->source, source);
  }
}

std::string_view header_problem(const std::string& bytes) {
  const auto parsed = parse_proxy_header(bytes);
  return parsed ? "none" : parsed.error();
}

TEST(ProxyHeader, TextGivesTheSource) {
  expect_header("PROXY TCP4 192.0.2.7 192.0.2.1 56324 6432\r\n", kSource4);
  expect_header("PROXY TCP6 2001:DB8::ab ::1 56324 65535\r\n", kSource6);
  expect_header("PROXY TCP4 0.0.0.0 0.0.0.0 0 0\r\n", ProxyHeader::Source{});
}

TEST(ProxyHeader, WhatFollowsUnknownIsIgnoredUpToTheLongestLine) {
  expect_header("PROXY UNKNOWN\r\n", std::nullopt);
  expect_header("PROXY UNKNOWN " + std::string(91, 'f') + "\r\n", std::nullopt);
  EXPECT_EQ(header_problem("PROXY UNKNOWN " + std::string(92, 'f') + "\r\n"),
            "no CRLF in its first 107 bytes");
}

TEST(ProxyHeader, TextMustMatchExactly) {
  for (const std::string& addresses :
       {"192.0.2.07 192.0.2.1"s, "192.0.2.256 192.0.2.1"s, "192.0.2 192.0.2.1"s, "::1 ::1"s,
        "192.0.2.7 ::1"s, " 192.0.2.7 192.0.2.1"s, "192.0.2.7\0x 192.0.2.1"s, "a.example b"s}) {
    EXPECT_EQ(header_problem("PROXY TCP4 " + addresses + " 1 2\r\n"), "bad address") << addresses;
  }
  for (const char* ports :
       {"01 2", "1 02", "65536 2", "1 65536", "-1 2", "+1 2", "1", "1  2", "1 2 ", "1 2\n", ""}) {
    EXPECT_EQ(header_problem("PROXY TCP6 ::1 ::1 "s + ports + "\r\n"), "bad port") << ports;
  }
  EXPECT_EQ(header_problem("PROXY TCP6 192.0.2.7 ::1 1 2\r\n"), "bad address");
  EXPECT_EQ(header_problem("PROXY tcp4 192.0.2.7 192.0.2.1 1 2\r\n"), "unknown protocol");
  EXPECT_EQ(header_problem("PROXY \r\n"), "unknown protocol");
}

TEST(ProxyHeader, ALoneLineFeedIsRejectedAtOnce) {
  EXPECT_EQ(header_problem("PROXY TCP4 192.0.2.7 192.0.2.1 1 2\n"),
            "its line ends with LF, not CRLF");
  expect_header("PROXY UNKNOWN \n\r\n", std::nullopt);
}

TEST(ProxyHeader, BinaryGivesTheSource) {
  expect_header(binary_header(0x21, 0x11, address_block(kSource4)), kSource4);
  expect_header(binary_header(0x21, 0x21, address_block(kSource6)), kSource6);
}

TEST(ProxyHeader, ExtensionsAreSkipped) {
  const std::string padding = "\x04\x01\x2c" + std::string(300, '\0');
  expect_header(binary_header(0x21, 0x11, address_block(kSource4) + padding), kSource4);
}

TEST(ProxyHeader, LocalIgnoresTheFamilyAndTheAddresses) {
  expect_header(binary_header(0x20, 0x00, ""), std::nullopt);
  expect_header(binary_header(0x20, 0x11, address_block(kSource4)), std::nullopt);
  expect_header(binary_header(0x20, 0x77, "x"), std::nullopt);
}

TEST(ProxyHeader, OnlyTcpHasASource) {
  expect_header(binary_header(0x21, 0x00, ""), std::nullopt);
  expect_header(binary_header(0x21, 0x12, address_block(kSource4)), std::nullopt);
  expect_header(binary_header(0x21, 0x31, std::string(216, '/')), std::nullopt);
}

TEST(ProxyHeader, UnassignedValuesAndShortBlocksAreRejected) {
  const std::string block = address_block(kSource4);
  EXPECT_EQ(header_problem(binary_header(0x31, 0x11, block)), "unknown version");
  EXPECT_EQ(header_problem(binary_header(0x22, 0x11, block)), "unknown command");
  EXPECT_EQ(header_problem(binary_header(0x21, 0x41, block)), "unknown protocol");
  EXPECT_EQ(header_problem(binary_header(0x21, 0x13, block)), "unknown protocol");
  EXPECT_EQ(header_problem(binary_header(0x21, 0x11, block.substr(1)) + "more"),
            "too short for its addresses");
  EXPECT_EQ(header_problem(binary_header(0x21, 0x21, block)), "too short for its addresses");
}

TEST(ProxyHeader, OtherProtocolsAreToldApartAtOnce) {
  for (const std::string& bytes : {"\0"s, "\x16"s, "POST"s, "PROXY\r\n"s, "\r\n\r\n\r"s}) {
    EXPECT_FALSE(may_be_proxy_header(bytes));
    EXPECT_EQ(header_problem(bytes), "no signature");
  }
}

}  // namespace
}  // namespace cistern
