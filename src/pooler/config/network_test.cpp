#include "pooler/config/network.h"

#include <gmock/gmock.h>

#include <vector>

namespace cistern {
namespace {

bool network_holds(std::string_view network, const std::vector<std::uint8_t>& address) {
  return Network::parse(network).value().contains(address);
}

TEST(Network, HoldsTheAddressesThatShareItsPrefix) {
  EXPECT_TRUE(network_holds("10.0.0.1", {10, 0, 0, 1}));
  EXPECT_FALSE(network_holds("10.0.0.1", {10, 0, 0, 2}));
  EXPECT_TRUE(network_holds("172.16.0.0/12", {172, 31, 9, 9}));
  EXPECT_FALSE(network_holds("172.16.0.0/12", {172, 32, 0, 0}));
  EXPECT_TRUE(network_holds("fd00::/8", std::vector<std::uint8_t>(16, 0xfd)));
}

TEST(Network, HoldsNoAddressOfAnotherFamily) {
  EXPECT_FALSE(network_holds("::/0", {10, 0, 0, 1}));
  EXPECT_FALSE(network_holds("0.0.0.0/0", {}));
}

TEST(Network, RefusesNamesAndImpossibleLengths) {
  for (auto bad : {"localhost", "10.0.0", "10.0.0.0/33", "10.0.0.0/", "::/129"}) {
    EXPECT_FALSE(Network::parse(bad)) << bad;
  }
}

TEST(HostAndPort, NeedsAPortAndBracketsAroundIpv6) {
  EXPECT_EQ(HostAndPort::parse("[::1]:9127")->host, "::1");
  EXPECT_EQ(HostAndPort::parse(":9127")->host, "*");
  EXPECT_EQ(HostAndPort::parse("localhost:9127")->port, 9127);
  for (auto bad : {"9127", "::1:9127", "[::1]", "a:0", "a:http", "a b:1"}) {
    EXPECT_FALSE(HostAndPort::parse(bad)) << bad;
  }
}

}  // namespace
}  // namespace cistern
