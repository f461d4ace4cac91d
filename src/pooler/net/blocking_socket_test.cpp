#include "pooler/net/blocking_socket.h"

#include <poll.h>

#include <thread>

#include "pooler/net/listener.h"
#include "pooler/net/test_support.h"

namespace cistern {
namespace {

class Blocking : public CertifiedTest {
 protected:
  void SetUp() override {
    CertifiedTest::SetUp();
    settings_.listen_addr = {"127.0.0.1"};
    settings_.tcp_defer_accept = false;
    listeners_ = open_listeners(settings_).value();
    client_ =
        BlockingSocket::connect(listeners_[0].address(), settings_, generous_deadline()).value();
    pollfd entry{.fd = listeners_[0].fd(), .events = POLLIN};
    poll(&entry, 1, 60'000);
    server_.emplace(Fd(accept(entry.fd, nullptr, nullptr)), nullptr, generous_deadline());
  }

  static std::string receive_exactly(BlockingSocket& socket, std::size_t size) {
    Buffer bytes;
    while (bytes.size() < size && socket.receive(bytes)) {
    }
    return std::string(bytes.view());
  }

  void accept_tls() {
    EXPECT_EQ(receive_exactly(*server_, 8), std::string("\0\0\0\x08\x04\xd2\x16\x2f", 8));
    ASSERT_TRUE(server_->send("S"));
    auto session = TlsSession::accept(*TlsContext::for_clients(settings_).value());
    for (Buffer in; server_->receive(in); in.clear()) {
      Buffer out;
      const auto step = session->handshake(in.view(), out);
      if (!step || !server_->send(out.view())) return;
      if (*step == TlsSession::Handshake::Done) break;
    }
    server_ = BlockingSocket(server_->release_fd(), std::move(session), generous_deadline());
  }

  SocketResult<BlockingSocket::TlsAnswer> request_tls(std::string_view host = "db.test") {
    return client_->request_tls(*TlsContext::for_servers(settings_).value(), host);
  }

  std::vector<Listener> listeners_;
  std::optional<BlockingSocket> client_;
  std::optional<BlockingSocket> server_;
};

TEST_F(Blocking, TellsATimeoutFromAClose) {
  Buffer bytes;
  client_->set_deadline(Clock::now() + std::chrono::milliseconds(5));
  EXPECT_EQ(client_->receive(bytes).error().kind, SocketError::Kind::Timeout);
  EXPECT_EQ(client_->wait_for_close().error().kind, SocketError::Kind::Timeout);

  client_->set_deadline(kNever);
  ASSERT_TRUE(server_->send("unwanted"));
  server_.reset();
  EXPECT_TRUE(client_->wait_for_close());
  EXPECT_EQ(client_->receive(bytes).error().kind, SocketError::Kind::Closed);
}

TEST_F(Blocking, GivesUpOnAPeerThatDoesNotRead) {
  client_->set_deadline(Clock::now() + std::chrono::milliseconds(5));
  const std::string block(1 << 20, 'x');
  SocketResult<> sent;
  while (sent) sent = client_->send(block);
  EXPECT_EQ(sent.error().kind, SocketError::Kind::Timeout);
}

TEST_F(Blocking, SaysWhyItCannotConnect) {
  // The accepted socket holds the port, so it cannot be someone else's by now.
  const Address address = listeners_[0].address();
  listeners_.clear();
  EXPECT_EQ(BlockingSocket::connect(address, settings_, generous_deadline()).error().message,
            "Connection refused");
  EXPECT_EQ(BlockingSocket::connect(folder_, 0, settings_, generous_deadline()).error().message,
            "No such file or directory");
}

TEST_F(Blocking, WaitsOnAFullUnixBacklogUntilTheDeadline) {
  listen(listeners_[1].fd(), 0);
  const auto queued = BlockingSocket::connect(folder_, 0, settings_, generous_deadline());
  ASSERT_TRUE(queued);
  const Time soon = Clock::now() + std::chrono::milliseconds(10);
  EXPECT_EQ(BlockingSocket::connect(folder_, 0, settings_, soon).error().kind,
            SocketError::Kind::Timeout);
}

TEST_F(Blocking, CarriesALargeMessageOverTls) {
  const std::string message(8 << 20, 'm');
  const std::jthread server([&] {
    accept_tls();
    EXPECT_TRUE(receive_exactly(*server_, message.size()) == message);
    EXPECT_TRUE(server_->send("thanks"));
  });
  ASSERT_EQ(request_tls(), BlockingSocket::TlsAnswer::Accepted);
  ASSERT_TRUE(client_->send(message));
  EXPECT_EQ(receive_exactly(*client_, 6), "thanks");
}

TEST_F(Blocking, ReportsAServerWithTheWrongName) {
  const std::jthread server([&] { accept_tls(); });
  const SocketError error = request_tls("other.test").error();
  EXPECT_EQ(error.kind, SocketError::Kind::Tls);
  EXPECT_EQ(error.message, "certificate verify failed: hostname mismatch");
}

TEST_F(Blocking, GoesOnInTheClearAfterARefusal) {
  ASSERT_TRUE(server_->send("Nmore"));
  EXPECT_EQ(request_tls(), BlockingSocket::TlsAnswer::Refused);
  EXPECT_EQ(client_->tls(), nullptr);
  EXPECT_EQ(receive_exactly(*client_, 4), "more");
}

TEST_F(Blocking, RefusesClearTextAfterTheServerAgrees) {
  ASSERT_TRUE(server_->send("S and then clear text"));
  EXPECT_EQ(request_tls().error().kind, SocketError::Kind::Tls);
}

}  // namespace
}  // namespace cistern
