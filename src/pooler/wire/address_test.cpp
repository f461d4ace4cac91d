#include "pooler/wire/address.h"

#include <gmock/gmock.h>

namespace cistern {
namespace {

TEST(Address, PrintsAsPgBouncerDoes) {
  EXPECT_EQ(Address::parse("127.0.0.1", 5432)->text(), "127.0.0.1:5432");
  EXPECT_EQ(Address::parse("0:0::1", 5432)->text(), "[::1]:5432");
  EXPECT_EQ(Address::parse("::1", 5432)->host(), "::1");
  EXPECT_EQ(Address::unix_socket(6432).text(), "unix:6432");
  EXPECT_EQ(Address::unix_socket(6432, 77).text(), "unix(77):6432");
}

TEST(Address, TreatsAMappedAddressAsIpv4) {
  EXPECT_EQ(Address::parse("::ffff:10.1.2.3", 1), Address::parse("10.1.2.3", 1));
  EXPECT_THAT(Address::parse("10.1.2.3", 1)->bytes(), testing::ElementsAre(10, 1, 2, 3));
}

TEST(Address, SurvivesTheSocketForm) {
  for (const char* host : {"10.1.2.3", "2001:db8::7", "fe80::1%1"}) {
    const Address address = Address::parse(host, 65000).value();
    EXPECT_EQ(Address::from(address.to_sockaddr().storage), address) << host;
  }
}

TEST(Address, ParsesOnlyNumericHosts) {
  for (const char* host : {"", "localhost", "10.1.2.300", "/tmp"}) {
    EXPECT_FALSE(Address::parse(host, 1)) << host;
  }
}

}  // namespace
}  // namespace cistern
