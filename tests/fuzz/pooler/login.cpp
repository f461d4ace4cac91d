// What is read before anyone has logged in.

#include "pooler/auth/scram.h"
#include "pooler/auth/secret.h"
#include "pooler/session/cancel_key.h"
#include "pooler/session/startup.h"
#include "pooler/wire/proxy_header.h"
#include "pooler/wire/writer.h"
#include "targets.h"

namespace cistern::fuzz {
namespace {

std::string packet_for(const Startup& asked, const Parameters& parameters) {
  Buffer out;
  {
    Writer packet(out, '\0');
    packet.u32(asked.protocol).text("user").text(asked.user).text("database").text(asked.database);
    packet.text("options").text(asked.options);
    parameters.for_each([&](auto name, auto value) { packet.text(name).text(value); });
    packet.byte('\0');
  }
  return std::string(out.view().substr(4));
}

const ScramKeys& right_keys() {
  static const ScramKeys keys = derive_scram_keys("right", {"salt", 1});
  return keys;
}

// RFC 5802's AuthMessage, worked out apart from the code under test.
std::string auth_message(std::string_view client_first, std::string_view server_first,
                         std::string_view client_final) {
  take_part(client_first, ',');
  take_part(client_first, ',');
  return std::string(client_first) + ',' + std::string(server_first) + ',' +
         std::string(client_final.substr(0, client_final.rfind(",p=")));
}

std::string proof_of(std::string_view message) {
  Digest proof = hmac_sha256(bytes_of(right_keys().verifier().stored_key), message);
  for (std::size_t i = 0; i < proof.size(); ++i) proof[i] ^= right_keys().client_key[i];
  return ",p=" + base64_encode(bytes_of(proof));
}

std::string signature_of(std::string_view message) {
  return "v=" + base64_encode(bytes_of(hmac_sha256(bytes_of(right_keys().server_key), message)));
}

}  // namespace

void proxy_header(std::string_view input) {
  const auto whole = parse_proxy_header(input);
  if (!whole) return;
  const std::size_t size = *whole ? (*whole)->size : input.size() + 1;
  // The longest line, and more than any address block.
  for (std::size_t cut = 1; cut < std::min<std::size_t>(size, 256); ++cut) {
    in_pieces(input.substr(0, cut), kInOnePiece, [](std::string_view start) {
      const auto early = parse_proxy_header(start);
      require(early && !*early, "the start of a header asks for more");
    });
  }
  if (!*whole) return;
  require(size <= input.size() && may_be_proxy_header(input), "a header lies within its bytes");
  const auto alone = parse_proxy_header(input.substr(0, size));
  require(alone && *alone && (*alone)->source == (*whole)->source,
          "what follows a header does not change it");
}

// A packet after its length.
void startup(std::string_view input) {
  if (const auto key = CancelKey::parse(input)) {
    require(key->bytes() == input, "a cancel key keeps its bytes");
  }
  const auto asked = parse_startup(input);
  if (!asked) return require(!asked.error().message.empty(), "a refusal has a reason");
  const auto again = parse_startup(packet_for(*asked, asked->parameters));
  require(again && again->user == asked->user && again->database == asked->database &&
              again->options == asked->options && again->parameters == asked->parameters,
          "a startup packet survives a round trip");
  const auto passed_on = parse_startup(packet_for(*asked, replication_parameters(*asked, {})));
  require(passed_on && passed_on->user == asked->user && passed_on->database == asked->database &&
              passed_on->protocol_extensions.empty(),
          "what a replication client passes on holds only settings");

  Buffer answer;
  negotiate_protocol(*asked, answer);
  std::string_view rest = answer.view();
  take_message(rest);
  require(rest.empty(), "the negotiation is one whole message");

  const std::string ignored[] = {"options"};
  for (const bool tracking : {false, true}) {
    const SessionRules rules{.tracking = tracking, .tracked_parameters = {"application_name"}};
    for (const std::size_t count : {0, 1}) {
      const auto settings = startup_settings(*asked, rules, {ignored, count});
      if (!settings) continue;
      settings->for_each([&](std::string_view name, std::string_view value) {
        require(settings->find(name) == value, "each setting can be found");
        require(tracking || name == "application_name", "only what can be followed is taken");
      });
    }
  }
}

// A choice, then lines: the mechanism and the client's two messages. The right proof is appended
// to the last by choice, since no fuzzer would find it.
void scram_server(std::string_view input) {
  parse_secret(input);
  if (const auto decoded = base64_decode(input)) {
    require(base64_encode(*decoded) == input, "base64 has one spelling");
  }
  const unsigned choice = take_choice(input);
  ScramServer server(right_keys().verifier(), (choice & 1) != 0 ? "binding" : "", "S");
  const std::string_view mechanism = take_part(input);
  const std::string_view first = take_part(input);
  const auto challenge = server.first(mechanism, first);
  std::string last(input);
  if (challenge && (choice & 2) != 0) last += proof_of(auth_message(first, *challenge, last));
  const auto signature = server.finish(last);
  if (!signature) return;
  require(challenge.has_value(), "a failed exchange stays failed");
  const std::string message = auth_message(first, *challenge, last);
  require(last.ends_with(proof_of(message)), "only the right proof logs in");
  require(*signature == signature_of(message), "the server signs the whole exchange");
  require(server.keys().client_key == right_keys().client_key, "the client's key is recovered");
}

// Likewise: the mechanisms and the server's two messages, the last after the right signature.
void scram_client(std::string_view input) {
  const unsigned choice = take_choice(input);
  auto client = ScramClient::start(take_part(input), static_cast<ChannelBinding>(choice / 4 % 3),
                                   (choice & 1) != 0 ? "binding" : "", "C");
  if (!client) return;
  const std::string_view challenge = take_part(input);
  ScramKeys keys = right_keys();
  if (client->read_challenge(challenge)) {
    keys.parameters = client->parameters();
    require(
        keys.parameters.iterations > 0 && keys.parameters.iterations <= ScramClient::kMaxIterations,
        "a server cannot ask for endless work");
  }
  const auto proof = client->prove(keys);
  const std::string right =
      signature_of(auth_message(client->first_message(), challenge, proof.value_or("")));
  const std::string last = ((choice & 2) != 0 ? right : "") + std::string(input);
  const bool accepted = client->verify(last).has_value();
  require(accepted == client->verified(), "a client knows whether the server proved itself");
  require(!accepted || (proof && last.starts_with(right)), "only the right signature is believed");
}

}  // namespace cistern::fuzz
