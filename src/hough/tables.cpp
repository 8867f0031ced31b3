#include "hough/tables.hpp"

#include <deque>
#include <mutex>
#include <numbers>
#include <vector>

namespace motes::hough {
namespace {

struct Key {
  Device device;
  int sectors, theta_bins, phi_bins;

  friend bool operator==(const Key&, const Key&) = default;
};

struct Tables {
  Key key;
  Array<double, 1> edges;      // sectors, then polar bins
  Array<float, 1> directions;  // cosines, then sines
};

/// Appends the lower edges of `bins` equal parts of `eighths` eighths of a turn.
void append_edges(std::vector<double>& edges, int eighths, int bins) {
  for (int bin = 0; bin < bins; ++bin) {
    const double angle = std::numbers::pi / 4 * eighths * bin / bins;
    const bool on_axis_or_diagonal = eighths * bin % bins == 0;
    edges.push_back(on_axis_or_diagonal ? 0.5 * eighths * bin / bins
                                        : pseudo_angle(std::cos(angle), std::sin(angle)));
  }
}

Tables make_tables(const Key& key, const Transform& transform) {
  std::vector<double> edges;
  append_edges(edges, 8, key.sectors);
  append_edges(edges, 4, key.theta_bins);

  const int columns = transform.tiles() * tile_step + 2;
  std::vector<float> directions(std::size_t{2} * columns);
  for (int column = 0; column < columns; ++column) {
    const double phi = transform.phi_of((column + key.phi_bins - 1) % key.phi_bins);
    directions[column] = static_cast<float>(std::cos(phi));
    directions[columns + column] = static_cast<float>(std::sin(phi));
  }
  // On the default stream, since the tables outlive the caller's.
  return {.key = key,
          .edges = copy_to(key.device, View<double, 1>(edges)),
          .directions = copy_to(key.device, View<float, 1>(directions))};
}

std::shared_ptr<const Tables> cached_tables(const Key& key, const Transform& transform) {
  // On the CPU each thread has its own, so that a fork cannot catch a lock held.
  struct Cache {
    std::mutex mutex;
    std::deque<std::shared_ptr<const Tables>> recent;
  };
  constexpr std::size_t kept = 16;
  thread_local Cache host_cache;
  static auto* gpu_cache = new Cache;
  Cache& cache = key.device.is_cuda() ? *gpu_cache : host_cache;

  const std::scoped_lock lock(cache.mutex);
  for (const auto& tables : cache.recent) {
    if (tables->key == key) return tables;
  }
  if (cache.recent.size() == kept) cache.recent.pop_back();
  return cache.recent.emplace_front(std::make_shared<const Tables>(make_tables(key, transform)));
}

}  // namespace

std::shared_ptr<const void> attach_tables(const Call& call, Transform& transform) {
  const auto tables = cached_tables(
      {call.device(), transform.sectors, transform.theta_bins, transform.phi_bins}, transform);
  transform.sector_edges = tables->edges.data();
  transform.theta_edges = tables->edges.data() + transform.sectors;
  transform.cosines = tables->directions.data();
  transform.sines = tables->directions.data() + tables->directions.size() / 2;
  return tables;
}

}  // namespace motes::hough
