#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "common/posix/fd.h"
#include "pooler/io/cipher.h"
#include "pooler/wire/buffer.h"

namespace cistern {

class Loop;

// A connection that belongs to no stream, on its way to be closed or to another process.
struct LooseSocket {
  Fd fd;
  std::unique_ptr<Cipher> cipher;
  std::string sealed;  // what is to leave first, already encrypted
  std::string unsent;  // and then this
  int registered_epoll = -1;
};

// A connected, non-blocking socket with its output. A subclass takes the events.
//
// Only the thread of the loop that it is attached to may use it. A detached stream has nothing
// outstanding in the kernel, so it may move to another thread or be destroyed.
class Stream {
 public:
  // How a stream waits for bytes.
  enum class Pace : std::uint8_t {
    Chatty,  // small messages, for a long time: one multishot request
    Bulk,    // one large read at a time, so that it can stop or detach at once
  };

  // Output beyond this should pause whoever produces it, until `on_drained`.
  static constexpr std::size_t kHighWater = 144 << 10;

  Stream(Fd fd, Pace pace) : fd_(std::move(fd)), pace_(pace) {}
  Stream(const Stream&) = delete;
  virtual ~Stream() = default;

  void attach(Loop& loop);

  // Stops reading. Bytes that were on their way may still arrive; then `on_detached` follows, in
  // this pass of the loop if nothing is outstanding.
  void detach();

  // Like `detach`, but gives up what cannot be sent at once, and delivers no more bytes.
  void abandon();

  // Like `detach`, but takes back what the kernel was asked to send, for `take_socket`.
  void freeze();

  // Bytes to send. Call `flush` after appending; they leave at the end of this pass of the loop.
  Buffer& out() { return out_; }
  void flush();
  // Follows `out` with the cipher's closing words, if there is one. Nothing may be added after
  // them.
  void end_output();
  std::size_t backlog() const { return out_.size() + sending_.size(); }
  bool congested() const { return backlog() >= kHighWater; }

  // Asks for one `on_drained` when more of a backlog has left, however small that backlog is.
  void await_sending() { was_congested_ = true; }

  // Stops or resumes reading. Bytes that were on their way may still arrive.
  void set_reading(bool reading);

  // Takes effect with the next read. A chatty stream that has to stop reading turns to bulk.
  void set_pace(Pace pace);

  // Encrypts from here on. What is in `out` already leaves as it is.
  void set_cipher(std::unique_ptr<Cipher> cipher);
  Cipher* cipher() const { return cipher_.get(); }

  // Takes bytes as if they had just arrived from the socket.
  void receive(std::string_view bytes);

  int fd() const { return fd_.get(); }

  // These need a detached stream.
  LooseSocket take_socket();
  Fd take_fd() { return std::move(fd_); }
  void put_socket(LooseSocket socket);

 protected:
  // `bytes` is valid only during the call.
  virtual void on_data(std::string_view bytes) = 0;
  // The peer closed (`error` is 0) or the socket failed. Called once; the stream stays attached.
  virtual void on_closed(int error) = 0;
  // The backlog fell below the high-water mark.
  virtual void on_drained() = 0;
  // The stream may be destroyed in this call.
  virtual void on_detached() = 0;

 private:
  friend class Loop;
  friend class UringLoop;
  friend class EpollLoop;
  friend class SimulatedLoop;

  enum class Phase : std::uint8_t { Detached, Attached, Detaching, Abandoning };
  enum class Receive : std::uint8_t { None, Single, Multishot, Cancelling };

  bool wants_bytes() const { return phase_ == Phase::Attached && reading_ && !closed_; }
  bool at_rest() const { return receive_ == Receive::None && backlog() == 0; }
  // Moves `out_` to `sending_` when that is free; returns whether there is something to send.
  bool stage();
  // Empties `out_` through the cipher; returns whether that worked.
  bool seal(Buffer& sealed);
  void sent(std::size_t count);
  void fail(int error);

  Fd fd_;
  int registered_epoll_ = -1;
  Loop* loop_ = nullptr;
  std::unique_ptr<Cipher> cipher_;
  Buffer out_;
  Buffer sending_;                // the kernel may be reading these bytes
  std::uint32_t clear_text_ = 0;  // leading bytes of `out_` that bypass the cipher
  Pace pace_;
  Phase phase_ = Phase::Detached;
  Receive receive_ = Receive::None;
  bool reading_ = true;
  bool frozen_ = false;
  bool closed_ = false;
  bool scheduled_ = false;     // in the loop's list of streams to service
  bool send_blocked_ = false;  // the kernel has yet to take `sending_`
  bool send_fell_short_ = false;
  bool send_cancelled_ = false;
  bool more_to_read_ = false;  // the socket probably holds bytes that no event will announce
  bool hung_up_ = false;
  bool was_congested_ = false;
};

}  // namespace cistern
