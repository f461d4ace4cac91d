#pragma once

#include <cstddef>

namespace cistern {

// A list that allocates nothing and owns nothing. An item carries its own links, as the
// pointers `list_before` and `list_after`, so it is in at most one list at a time.
template <typename T>
class IntrusiveList {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  T* front() const { return front_; }
  T* back() const { return back_; }

  void push_back(T& item) { insert(item, back_, nullptr); }
  // First, if `before` is null.
  void insert_after(T* before, T& item) {
    insert(item, before, before != nullptr ? before->list_after : front_);
  }
  void remove(T& item) {
    (item.list_before != nullptr ? item.list_before->list_after : front_) = item.list_after;
    (item.list_after != nullptr ? item.list_after->list_before : back_) = item.list_before;
    --size_;
  }

 private:
  void insert(T& item, T* before, T* after) {
    item.list_before = before;
    item.list_after = after;
    (before != nullptr ? before->list_after : front_) = &item;
    (after != nullptr ? after->list_before : back_) = &item;
    ++size_;
  }

  T* front_ = nullptr;
  T* back_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace cistern
