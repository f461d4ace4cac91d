#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "pooler/catalog/watch.h"
#include "pooler/io/loop.h"
#include "pooler/pool/quota.h"

namespace cistern {

// What is known of a database's code, and how that is kept up to date.
class DatabaseCatalog {
 public:
  KnowledgeStore store;
  std::atomic<bool> has_reader{false};
  CatalogWatch watch{store};  // that CatalogReader's alone

  CatalogWatch::Status status() const {
    const std::lock_guard lock(mutex_);
    return status_;
  }
  void set_status(const CatalogWatch::Status& status) {
    const std::lock_guard lock(mutex_);
    status_ = status;
  }

 private:
  mutable std::mutex mutex_;
  CatalogWatch::Status status_;
};

// A database or a user: what its limits are counted in.
struct Account {
  explicit Account(std::string account_name) : name(std::move(account_name)) {}

  const std::string name;
  std::atomic<int> clients{0};
  ControlOwned<Quota> servers;

  // Databases only.
  std::atomic<bool> disabled{false};
  ControlOwned<bool> paused;
  DatabaseCatalog catalog;
};

// One client's share in a count of clients, which must outlive it.
class ClientSlot {
 public:
  ClientSlot() = default;
  // Empty if there are `limit` clients already; 0 is unlimited.
  ClientSlot(std::atomic<int>& clients, int limit) {
    int taken = clients;
    do {
      if (limit > 0 && taken >= limit) return;
    } while (!clients.compare_exchange_weak(taken, taken + 1));
    clients_.reset(&clients);
  }

  explicit operator bool() const { return clients_ != nullptr; }

 private:
  struct GiveBack {
    void operator()(std::atomic<int>* clients) const { --*clients; }
  };
  std::unique_ptr<std::atomic<int>, GiveBack> clients_;
};

}  // namespace cistern
