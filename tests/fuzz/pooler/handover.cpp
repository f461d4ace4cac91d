// The frames of a live upgrade, as far as they can be read without a running pooler.

#include <google/protobuf/stubs/logging.h>

#include "pooler/upgrade/host_records.h"
#include "pooler/upgrade/outline_records.h"
#include "pooler/upgrade/session_records.h"
#include "pooler/upgrade/test_support.h"
#include "targets.h"

namespace cistern::fuzz {
namespace {

// Its number is beyond that of any real descriptor.
std::vector<Fd> one_socket() {
  std::vector<Fd> sockets;
  sockets.emplace_back(1 << 30);
  return sockets;
}

class NoLink final : public HandoverLink {
  void start(Receiver& /*receiver*/) override {}
  void send(std::string /*frame*/, std::vector<Fd> /*sockets*/) override {}
  void end_output() override {}
  Fd prepare(LooseSocket& socket, bool /*is_server*/) override { return std::move(socket.fd); }
  bool has_descriptors(std::size_t /*count*/) override { return true; }
};

void read_client(const cistern::handover::MovedClient& moved) {
  const auto reported = std::make_shared<const Parameters>();
  std::vector<Fd> sockets = one_socket();
  SavedClient first = decode(moved, sockets, reported);
  const Parameters settings = first.session.settings;
  const std::size_t statement_bytes = first.session.statement_bytes;

  NoLink link;
  OutgoingFrame again(link);
  encode(std::move(first), *again->mutable_client(), again);
  const SavedClient second = decode(again->client(), again.sockets, reported);
  require(second.session.settings == settings && second.session.statement_bytes == statement_bytes,
          "a client survives a round trip");
}

void read_outline(const cistern::handover::Outline& outline) {
  const IdleControlLoop control;
  Config config;
  config.databases["app"] = {
      .name = "app", .hosts = {"a"}, .target_session_attrs = TargetSessionAttrs::ReadWrite};
  Hosts hosts;
  hosts.configure(config);
  restore_hosts(outline, hosts);
  hosts.list_for("app")->group.update({});

  Directory directory(1);
  const OutlineReader reader(outline, directory);
  for (const auto& client : outline.clients()) reader.read(client);
  for (const auto& server : outline.servers()) reader.read(server);
}

}  // namespace

void handover(std::string_view input) {
  const google::protobuf::LogSilencer quiet;
  cistern::handover::Frame frame;
  if (!frame.ParseFromArray(input.data(), static_cast<int>(input.size()))) return;
  try {
    std::vector<Fd> sockets = one_socket();
    if (frame.has_client()) read_client(frame.client());
    if (frame.has_server()) decode(frame.server(), sockets);
    if (frame.has_outline()) read_outline(frame.outline());
  } catch (const DamagedFrame&) {
    return;  // which is how damage is meant to end
  }
}

}  // namespace cistern::fuzz
