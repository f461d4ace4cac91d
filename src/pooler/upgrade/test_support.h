#pragma once

#include "pooler/io/loop.h"

namespace cistern {

// Makes this the control thread, which alone may read an outline.
class IdleControlLoop final : Loop {
 public:
  IdleControlLoop() : Loop(kControl, {}) { set_current(this); }
  IdleControlLoop(const IdleControlLoop&) = delete;
  ~IdleControlLoop() override { set_current(nullptr); }

 private:
  void poll(Duration /*timeout*/) override {}
  bool service(Stream& /*stream*/) override { return true; }
  void add(Stream& /*stream*/) override {}
  void remove(Stream& /*stream*/) override {}
  void wake() override {}
};

}  // namespace cistern
