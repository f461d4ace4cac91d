#include "pooler/net/dns_cache.h"

#include <gmock/gmock.h>

namespace cistern {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

class DnsRules : public testing::Test {
 protected:
  using Next = DnsCache::Next;
  using Kind = DnsAnswer::Kind;

  void SetUp() override {
    Settings settings;
    settings.dns_max_ttl = 10s;
    settings.dns_nxdomain_ttl = 3s;
    settings.dns_zone_check_period = 2s;
    cache_.configure(settings);
    ASSERT_EQ(cache_.ask(name_, now_), Next::LookUp);
  }

  void answer(std::initializer_list<const char*> hosts) {
    DnsAnswer found{Kind::Found};
    for (const char* host : hosts) found.addresses.push_back(Address::parse(host, 0).value());
    cache_.record(name_, found, now_);
  }

  std::vector<std::string> removed() {
    std::vector<std::string> hosts;
    for (const auto& removal : cache_.take_removals()) hosts.push_back(removal.address.host());
    return hosts;
  }

  DnsCache cache_;
  const std::string name_ = "db.zone.test";
  Time now_{1h};
};

TEST_F(DnsRules, SharesALookupAndKeepsItsAnswerForTheTtl) {
  EXPECT_EQ(cache_.ask(name_, now_), Next::Wait);
  EXPECT_EQ(cache_.counts().queries, 1U);
  answer({"10.0.0.1"});
  EXPECT_EQ(cache_.ask(name_, now_ + 9s), Next::Answer);
  EXPECT_EQ(cache_.hosts(now_ + 4s)[0].ttl, 6);
  EXPECT_EQ(cache_.ask(name_, now_ + 10s), Next::LookUp);
  EXPECT_EQ(cache_.ask(name_, now_ + 10s), Next::Answer);  // the old one, meanwhile
}

TEST_F(DnsRules, KeepsAFailureForItsOwnTtl) {
  cache_.record(name_, {Kind::NoSuchName, {}, "not found"}, now_);
  EXPECT_EQ(cache_.ask(name_, now_ + 2s), Next::Answer);
  EXPECT_EQ(cache_.take(name_).error(), "not found");
  EXPECT_THAT(cache_.claim_expired(now_ + 3s), IsEmpty());
  EXPECT_EQ(cache_.counts().names, 0U);
}

TEST_F(DnsRules, DoesNotKeepOneCallersTimeout) {
  cache_.record(name_, {Kind::Late}, now_);
  EXPECT_EQ(cache_.take(name_).error(), "timed out");
  EXPECT_EQ(cache_.ask(name_, now_), Next::LookUp);
}

TEST_F(DnsRules, AFailedLookupRemovesNothing) {
  answer({"10.0.0.1"});
  cache_.record(name_, {Kind::Failed}, now_);
  EXPECT_TRUE(cache_.take(name_));
  cache_.record(name_, {Kind::NoSuchName}, now_);
  EXPECT_FALSE(cache_.take(name_));
  EXPECT_THAT(removed(), IsEmpty());
  answer({"10.0.0.2"});
  EXPECT_THAT(removed(), ElementsAre("10.0.0.1"));
}

TEST_F(DnsRules, AWholeFamilyGoesOnlyWhenMissedTwice) {
  answer({"10.0.0.1", "2001:db8::1"});
  answer({"2001:db8::1"});
  EXPECT_THAT(removed(), IsEmpty());
  answer({"2001:db8::1"});
  EXPECT_THAT(removed(), ElementsAre("10.0.0.1"));
}

TEST_F(DnsRules, AnAddressThatCameBackIsNotReported) {
  answer({"10.0.0.1"});
  answer({"10.0.0.2"});
  answer({"10.0.0.1", "10.0.0.2"});
  EXPECT_THAT(removed(), IsEmpty());
}

TEST_F(DnsRules, OnlyANewSerialExpiresAZone) {
  EXPECT_THAT(cache_.claim_zones(now_), ElementsAre("zone.test"));
  EXPECT_THAT(cache_.claim_zones(now_ + 1s), IsEmpty());
  cache_.record_serial("zone.test", 7);
  answer({"10.0.0.1"});
  cache_.record_serial("zone.test", 7);
  EXPECT_THAT(cache_.claim_expired(now_), IsEmpty());
  cache_.record_serial("zone.test", 8);
  EXPECT_THAT(cache_.claim_expired(now_), ElementsAre(name_));
}

TEST_F(DnsRules, ForgetsANameThatNobodyAsksFor) {
  answer({"10.0.0.1"});
  EXPECT_THAT(cache_.claim_expired(now_ + 25h), IsEmpty());
  EXPECT_THAT(cache_.hosts(now_), IsEmpty());
}

}  // namespace
}  // namespace cistern
