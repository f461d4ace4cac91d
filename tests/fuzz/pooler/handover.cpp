// The state that a live upgrade hands over, as far as it can be read without sockets.

#include "pooler/upgrade/format.h"
#include "targets.h"

namespace cistern::fuzz {

// A choice, then an Envelope that holds the snapshot, or one of the objects that it leaves packed.
void handover(std::string_view input) {
  const unsigned choice = take_choice(input);
  Envelope envelope;
  Unpacker<Handover::Format> unpacker;
  unpacker.unpack(input, envelope);
  if (!unpacker.ok()) return;

  Envelope again;
  unpacker.unpack(Packer<Handover::Format>().pack(envelope), again);
  require(unpacker.ok() && again.version == envelope.version && again.table == envelope.table &&
              again.snapshot == envelope.snapshot,
          "an envelope survives a round trip");

  unpacker = Unpacker<Handover::Format>(std::move(envelope.table));
  const auto read = [&](auto&& object) { unpacker.unpack(envelope.snapshot, object); };
  ServerSession server;
  Buffer to_server;
  switch (choice % 5) {
    case 0: return read(Snapshot());
    case 1: return read(ClientSession());
    case 2: return read(server);
    case 3: return read(Link(server, to_server));
    default: return read(HostState());
  }
}

}  // namespace cistern::fuzz
