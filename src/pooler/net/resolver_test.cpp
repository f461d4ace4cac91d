#include "pooler/net/resolver.h"

#include <arpa/nameser.h>
#include <poll.h>

#include <map>
#include <mutex>
#include <thread>

#include "common/posix/fd.h"
#include "pooler/net/test_support.h"

namespace cistern {
namespace {

// Answers A, AAAA and SOA questions on a loopback port.
class MockNameServer {
 public:
  struct Zone {
    std::map<std::string, std::vector<std::string>> hosts;
    char serial = 1;
    bool failing = false;
    bool silent = false;
  };

  MockNameServer() {
    const SocketAddress name = Address::parse("127.0.0.1", 0)->to_sockaddr();
    EXPECT_EQ(bind(socket_.get(), name.get(), name.size), 0);
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) serve_one();
    });
  }

  std::string address() const { return local_address(socket_.get()).text(); }

  void set(Zone zone) {
    const std::lock_guard lock(mutex_);
    zone_ = std::move(zone);
  }

 private:
  void serve_one() {
    pollfd entry{.fd = socket_.get(), .events = POLLIN};
    if (poll(&entry, 1, 10) != 1) return;
    std::string query(512, '\0');
    SocketAddress from;
    recvfrom(entry.fd, query.data(), query.size(), 0, from.get(), &from.size);
    const std::lock_guard lock(mutex_);
    if (zone_.silent) return;
    const std::string reply = reply_to(query);
    sendto(entry.fd, reply.data(), reply.size(), 0, from.get(), from.size);
  }

  std::string reply_to(const std::string& query) const {
    std::string name;
    std::size_t at = NS_HFIXEDSZ;
    for (; query[at] != 0; at += query[at] + 1) {
      name += (name.empty() ? "" : ".") + query.substr(at + 1, query[at]);
    }
    const char type = query[at + 2];
    const std::vector<std::string> records = records_of(name, type);
    const bool known = type == ns_t_soa || zone_.hosts.contains(name);

    std::string reply = query.substr(0, at + 1 + NS_QFIXEDSZ);
    reply[2] = '\x85';  // an authoritative answer
    reply[3] = zone_.failing ? ns_r_servfail : known ? ns_r_noerror : ns_r_nxdomain;
    reply[7] = static_cast<char>(records.size());
    reply[11] = 0;  // no additional records
    for (const std::string& data : records) {
      reply += {'\xc0', NS_HFIXEDSZ, 0, type, 0, ns_c_in,
                0,      0,           0, 60,   0, static_cast<char>(data.size())};
      reply += data;
    }
    return reply;
  }

  std::vector<std::string> records_of(const std::string& name, char type) const {
    if (zone_.failing) return {};
    if (type == ns_t_soa) return {std::string(5, '\0') + zone_.serial + std::string(16, '\0')};
    if (!zone_.hosts.contains(name)) return {};
    std::vector<std::string> records;
    for (const std::string& host : zone_.hosts.at(name)) {
      const Address address = Address::parse(host, 0).value();
      const auto bytes = address.bytes();
      if ((bytes.size() == 4) == (type == ns_t_a)) records.emplace_back(bytes.begin(), bytes.end());
    }
    return records;
  }

  Fd socket_{socket(AF_INET, SOCK_DGRAM, 0)};
  std::mutex mutex_;
  Zone zone_;
  std::jthread thread_;
};

class Resolving : public NetTest {
 protected:
  void SetUp() override {
    NetTest::SetUp();
    settings_.resolv_conf = write_file("resolv.conf", "search zone.test\n");
    resolver_.emplace(settings_, server_.address());
  }

  std::string resolve(std::string_view host, Time deadline = generous_deadline()) {
    const auto addresses = resolver_->resolve(host, 5432, deadline);
    if (!addresses) return addresses.error();
    std::string text;
    for (const Address& address : *addresses) text += (text.empty() ? "" : " ") + address.text();
    return text;
  }

  MockNameServer server_;
  std::optional<Resolver> resolver_;
};

TEST_F(Resolving, RotatesCachedAddresses) {
  settings_.dns_max_ttl = std::chrono::hours(1);
  resolver_->configure(settings_);
  server_.set({{{"db.zone.test", {"::1", "127.0.0.3", "127.0.0.2"}}}});
  EXPECT_EQ(resolve("db.zone.test"), "127.0.0.2:5432 127.0.0.3:5432 [::1]:5432");
  server_.set({});
  EXPECT_EQ(resolve("db.zone.test"), "127.0.0.3:5432 [::1]:5432 127.0.0.2:5432");
  EXPECT_EQ(resolver_->hosts().at(0).addrs, "127.0.0.2:0,127.0.0.3:0,[::1]:0");
}

TEST_F(Resolving, FollowsResolvConf) {
  server_.set({{{"db.zone.test", {"127.0.0.2"}}}});
  EXPECT_EQ(resolve("db"), "127.0.0.2:5432");
  EXPECT_EQ(resolve("missing"), "Domain name not found");
}

TEST_F(Resolving, NeedsNoServerForNumbersOrLocalhost) {
  server_.set({.silent = true});
  EXPECT_EQ(resolve("::1"), "[::1]:5432");
  EXPECT_EQ(resolver_->counts().names, 0U);
  EXPECT_THAT(resolve("localhost"), testing::HasSubstr("127.0.0.1:5432"));
}

TEST_F(Resolving, StopsAtTheDeadline) {
  server_.set({.silent = true});
  EXPECT_EQ(resolve("db.zone.test", Clock::now() + std::chrono::milliseconds(20)), "timed out");
  EXPECT_EQ(resolver_->counts().queries, 0U);
}

TEST_F(Resolving, ReportsAddressesThatWentButNotFailures) {
  settings_.dns_max_ttl = settings_.dns_nxdomain_ttl = {};
  resolver_->configure(settings_);
  server_.set({{{"db.zone.test", {"127.0.0.2"}}}});
  ASSERT_EQ(resolve("db.zone.test"), "127.0.0.2:5432");

  server_.set({.failing = true});
  EXPECT_TRUE(resolver_->refresh().empty());
  EXPECT_EQ(resolve("db.zone.test"), "127.0.0.2:5432");

  server_.set({{{"db.zone.test", {"127.0.0.3"}}}});
  const std::vector<Resolver::Removal> gone = resolver_->refresh();
  ASSERT_EQ(gone.size(), 1U);
  EXPECT_EQ(gone[0].host, "db.zone.test");
  EXPECT_EQ(gone[0].address, Address::parse("127.0.0.2", 0));
}

TEST_F(Resolving, LooksAgainWhenTheZonesSerialChanges) {
  settings_.dns_max_ttl = std::chrono::hours(1);
  settings_.dns_zone_check_period = Duration(1);
  resolver_->configure(settings_);
  server_.set({{{"db.zone.test", {"127.0.0.2"}}}, 1});
  resolve("db.zone.test");
  resolver_->refresh();

  server_.set({{{"db.zone.test", {"127.0.0.3"}}}, 1});
  EXPECT_TRUE(resolver_->refresh().empty());
  server_.set({{{"db.zone.test", {"127.0.0.3"}}}, 2});
  EXPECT_EQ(resolver_->refresh().size(), 1U);
  EXPECT_THAT(resolver_->zones(), testing::ElementsAre(testing::FieldsAre("zone.test", 2U, 1U)));
}

TEST_F(Resolving, ServesManyThreadsAtOnce) {
  settings_.dns_max_ttl = {};
  resolver_->configure(settings_);
  server_.set({{{"db.zone.test", {"127.0.0.2"}}}});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 10; ++i) {
        EXPECT_EQ(resolve("db.zone.test"), "127.0.0.2:5432");
        EXPECT_TRUE(resolver_->refresh().empty());
      }
    });
  }
}

}  // namespace
}  // namespace cistern
