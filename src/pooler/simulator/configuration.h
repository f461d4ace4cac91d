#pragma once

#include "pooler/environment/active_config.h"
#include "pooler/simulator/model_cluster.h"

namespace cistern::simulator {

// What a run keeps through its reloads.
struct Shape {
  explicit Shape(World& world);

  PoolMode mode;
  int databases;
  int users;
  bool asks_password;
  bool shares_pipelines;
  bool queues_transactions;  // that begin and end with a Query each
  bool reads_from_standbys;
  bool has_listeners;  // among its clients
};

std::string database_name(int index);
std::string user_name(int index);  // which is the user's password too

// A random configuration for the cluster. It tells that of the limits, and the world of what may
// now disconnect a client.
ConfigPtr draw_config(World& world, const Shape& shape, ModelCluster& cluster);
// One pool in transaction mode, and no limit but its size.
ConfigPtr plain_config(const ModelCluster& cluster, int pool_size, Tristate shared_pipelines);

}  // namespace cistern::simulator
