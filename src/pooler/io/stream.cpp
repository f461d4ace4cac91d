#include "pooler/io/stream.h"

#include <cerrno>

#include "pooler/io/loop.h"

namespace cistern {

void Stream::attach(Loop& loop) {
  DCHECK(phase_ == Phase::Detached && loop.is_current());
  loop_ = &loop;
  phase_ = Phase::Attached;
  reading_ = true;
  loop.add(*this);
  loop.schedule(*this);
}

void Stream::detach() {
  if (phase_ == Phase::Attached) phase_ = Phase::Detaching;
  loop_->schedule(*this);
}

void Stream::abandon() {
  phase_ = Phase::Abandoning;
  frozen_ = false;
  loop_->schedule(*this);
}

void Stream::flush() {
  if (out_.empty()) return;
  DCHECK(loop_->is_current());
  was_congested_ |= congested();
  loop_->schedule(*this);
}

void Stream::end_output() {
  if (!cipher_ || closed_) return;
  Buffer sealed;
  seal(sealed);
  cipher_->close_notify(sealed);
  out_.swap(sealed);
  clear_text_ = out_.size();
  flush();
}

void Stream::set_reading(bool reading) {
  if (reading == reading_) return;
  reading_ = reading;
  loop_->schedule(*this);
}

void Stream::set_pace(Pace pace) {
  if (std::exchange(pace_, pace) != pace) loop_->schedule(*this);
}

void Stream::freeze() {
  DCHECK(phase_ == Phase::Attached);
  phase_ = Phase::Detaching;
  frozen_ = true;
  loop_->schedule(*this);
}

LooseSocket Stream::take_socket() {
  CHECK(phase_ == Phase::Detached);
  LooseSocket socket{std::move(fd_), std::move(cipher_), std::string(sending_.view()),
                     std::string(out_.view()), std::exchange(registered_epoll_, -1)};
  sending_.clear();
  out_.clear();
  return socket;
}

void Stream::put_socket(LooseSocket socket) {
  CHECK(phase_ == Phase::Detached && !fd_ && backlog() == 0);
  fd_ = std::move(socket.fd);
  cipher_ = std::move(socket.cipher);
  sending_.append(socket.sealed);
  out_.append(socket.unsent);
}

void Stream::set_cipher(std::unique_ptr<Cipher> cipher) {
  cipher_ = std::move(cipher);
  clear_text_ = out_.size();
}

void Stream::receive(std::string_view bytes) {
  if (closed_ || phase_ == Phase::Abandoning) return;
  if (!cipher_) {
    on_data(bytes);
    return;
  }
  Buffer plain;
  const Cipher::Status status = cipher_->decrypt(bytes, plain);
  if (!plain.empty()) on_data(plain.view());
  if (status != Cipher::Status::Open) fail(status == Cipher::Status::Closed ? 0 : EPROTO);
}

bool Stream::stage() {
  if (frozen_) return false;
  if (!sending_.empty()) return true;
  if (out_.empty()) return false;
  if (!cipher_) {
    sending_.swap(out_);
    return true;
  }
  if (!seal(sending_)) fail(EPROTO);
  return !sending_.empty();
}

bool Stream::seal(Buffer& sealed) {
  sealed.append(out_.view().substr(0, clear_text_));
  out_.consume(std::exchange(clear_text_, 0));
  const bool done = out_.empty() || cipher_->encrypt(out_.view(), sealed) == Cipher::Status::Open;
  out_.clear();
  return done;
}

void Stream::sent(std::size_t count) {
  sending_.consume(count);
  if (was_congested_ && !congested()) {
    was_congested_ = false;
    if (phase_ == Phase::Attached) on_drained();
  }
}

void Stream::fail(int error) {
  if (std::exchange(closed_, true)) return;
  if (phase_ != Phase::Abandoning) on_closed(error);
}

}  // namespace cistern
