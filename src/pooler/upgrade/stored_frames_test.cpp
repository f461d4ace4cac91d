// Frames of hand-over version 2, which no later build may read otherwise. If one must, raise
// kHandoverVersion and store new ones. `protoc --decode` shows them, and `--encode` makes them.

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <gmock/gmock.h>

#include "pooler/upgrade/outline_records.h"
#include "pooler/upgrade/session_records.h"
#include "pooler/upgrade/test_support.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;

constexpr const char* kStoredOutline =
    "1afd0108091a0408021001220c0a0374776f10b82a300238012a130a036170701a0c0a0874776f3a35343332"
    "10043a1f0a0c0a036170701205616c69636518002206736573616d653001400380010c42320807120c0a0361"
    "70701205616c6963651a03626f6220022801320a03e8000000000a0000024888275208414243444546474b4a"
    "51080812160a036170701205616c6963651a0874776f3a353433321801220374776f2a0a1538000000000a00"
    "0003320a07d0000000000a0000013a07544c5376312e334208616263646566676850f02e58045a0f0a085469"
    "6d655a6f6e650a035554436217120f0a08776f726b5f6d656d0a03394d42204d30014802";
constexpr const char* kStoredClient =
    "325a0807120912036f75741a02696e1a2c120b0a04726f6c650a03626f6222100a0173120b73656c65637420"
    "3100000032046e6577735a00702988010120c03e40015218100118012a01543a0f0a0d61647669736f72795f"
    "6c6f636b";

handover::Frame stored_frame(const char* hex) {
  EXPECT_EQ(kHandoverVersion, 2U);
  handover::Frame frame;
  EXPECT_TRUE(frame.ParseFromString(absl::HexStringToBytes(hex)));
  return frame;
}

TEST(StoredFrames, AnOutlineKeepsItsMeaning) {
  const IdleControlLoop control;
  const handover::Outline outline = stored_frame(kStoredOutline).outline();
  EXPECT_EQ(outline.last_id(), 9U);
  ASSERT_TRUE(outline.listening_size() == 1 && outline.hosts_size() == 1 &&
              outline.host_lists_size() == 1 && outline.host_lists(0).members_size() == 1 &&
              outline.routes_size() == 1 && outline.clients_size() == 1 &&
              outline.servers_size() == 1);
  EXPECT_EQ(outline.listening(0).role(), handover::ListeningSocket::UPGRADES);
  EXPECT_EQ(outline.listening(0).descriptor_place(), 1U);
  EXPECT_EQ(outline.hosts(0).status(), handover::Host::DOWN);
  EXPECT_EQ(outline.hosts(0).fault(), handover::Host::RESTARTING);
  EXPECT_EQ(outline.host_lists(0).members(0).fitness(), handover::HostList::Member::DEPOSED);

  Directory directory(1);
  const OutlineReader reader(outline, directory);
  const RoutePtr route = reader.restore(outline.routes(0));
  EXPECT_EQ(route, directory.route("app", "alice"));
  EXPECT_EQ(route->credentials().secret, "sesame");
  EXPECT_TRUE(route->proven);
  EXPECT_EQ(*route->found_size, 12);

  const ClientIdentity client = reader.read(outline.clients(0));
  EXPECT_EQ(client.id, 7U);
  EXPECT_EQ(client.route, route);
  EXPECT_EQ(client.user, "bob");
  EXPECT_EQ(client.replication, Replication::Logical);
  EXPECT_EQ(client.console, ConsoleRole::ByName);
  EXPECT_EQ(client.peer.text(), "10.0.0.2:1000");
  EXPECT_EQ(client.connected_at, Time(5us));
  EXPECT_EQ(client.key.bytes(), "ABCDEFGK");
  EXPECT_EQ(client.reported_at_login->find("TimeZone"), "UTC");

  const ServerOutline server = reader.read(outline.servers(0));
  EXPECT_EQ(server.identity.id, 8U);
  EXPECT_EQ(server.route, directory.standby_route(route, "two:5432"));
  EXPECT_EQ(server.replication, Replication::Physical);
  EXPECT_EQ(server.timeline, 4U);
  EXPECT_EQ(server.identity.endpoint.host, "two");
  EXPECT_EQ(server.identity.endpoint.address.text(), "10.0.0.3:5432");
  EXPECT_EQ(server.identity.local.text(), "10.0.0.1:2000");
  EXPECT_EQ(server.identity.tls, "TLSv1.3");
  EXPECT_EQ(server.identity.cancel_key, "abcdefgh");
  const Defaults& defaults = *server.identity.defaults;
  EXPECT_EQ(defaults.settings.find("work_mem"), "9MB");
  EXPECT_EQ(defaults.fingerprint, 77U);
  EXPECT_TRUE(defaults.by_password);
  EXPECT_EQ(defaults.baseline.advisory_locks, 2U);
}

TEST(StoredFrames, AMovedClientKeepsItsMeaning) {
  std::vector<Fd> sockets;
  sockets.emplace_back(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const SavedClient client =
      decode(stored_frame(kStoredClient).client(), sockets, std::make_shared<Parameters>());
  EXPECT_EQ(client.socket.unsent, "out");
  EXPECT_EQ(client.unread, "in");
  EXPECT_EQ(client.active_at, Time(8us));
  EXPECT_TRUE(client.access_checked);

  const ClientSession& session = client.session;
  EXPECT_EQ(session.id, 7U);
  EXPECT_EQ(session.settings.find("role"), "bob");
  EXPECT_EQ(sql_of(*session.statements.at("s")->definition), "select 1");
  EXPECT_THAT(session.channels, testing::ElementsAre("news"));
  EXPECT_EQ(session.rare().sequences.last, 41);
  EXPECT_EQ(session.rare().loss, Loss::Untold);

  ASSERT_TRUE(client.link);
  const Link::Rest& link = client.link->rest;
  EXPECT_EQ(link.mode, PoolMode::Transaction);
  EXPECT_TRUE(link.tracks);
  EXPECT_EQ(link.status, 'T');
  EXPECT_TRUE(link.pins.has(Pin::AdvisoryLock));
}

}  // namespace
}  // namespace cistern
