#include "assign/monge.hpp"

#include <numeric>

namespace motes::matching {
namespace {

enum class Lines : std::uint8_t { rows, columns };

/// `lines` sorted by the price in the crossing line `first` less that in `second`. In a Monge
/// matrix that difference is monotonic.
std::vector<int32_t> sorted_by_difference(const PriceLookup& prices, Lines kind,
                                          std::vector<int32_t> lines, int32_t first,
                                          int32_t second) {
  std::vector<Place> places;
  for (const int32_t line : lines) {
    for (const int32_t crossing : {first, second}) {
      places.push_back(kind == Lines::rows ? Place{line, crossing} : Place{crossing, line});
    }
  }
  const std::vector<double> found = prices(places);
  std::vector<std::pair<double, int32_t>> keyed;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const double difference = found[2 * i] - found[2 * i + 1];
    keyed.emplace_back(is_finite(difference) ? difference : 0, lines[i]);
  }
  std::ranges::sort(keyed);
  std::ranges::transform(keyed, lines.begin(), [](const auto& pair) { return pair.second; });
  return lines;
}

struct Order {
  std::vector<int32_t> rows;
  std::vector<int32_t> columns;
};

/// The outermost lines separate the others best, so each sort picks the pair for the next. Lines
/// beyond a pair may all tie, as with distances on a line, and each sort then halves their number.
Order find_order(const PriceLookup& prices, const std::vector<int32_t>& lines) {
  Order order{lines, sorted_by_difference(prices, Lines::columns, lines, lines[0],
                                          lines[lines.size() / 2])};
  const auto ends = [&] { return std::pair(order.columns.front(), order.columns.back()); };
  for (std::size_t unsure = lines.size(); unsure > 0; unsure /= 2) {
    const auto [first, last] = ends();
    order.rows = sorted_by_difference(prices, Lines::rows, lines, first, last);
    order.columns =
        sorted_by_difference(prices, Lines::columns, lines, order.rows.front(), order.rows.back());
    if (ends() == std::pair(first, last)) break;
  }
  return order;
}

/// The share of the gains from keeping to the diagonal that other blocks may lose.
constexpr double tolerated_noise = 0.05;

bool is_nearly_monge(const PriceLookup& prices, const Order& order) {
  std::vector<Place> places;
  for (const int32_t row : order.rows) {
    for (const int32_t column : order.columns) places.push_back({row, column});
  }
  const std::vector<double> found = prices(places);
  const std::size_t width = order.columns.size();
  double gains = 0;
  double losses = 0;
  for (std::size_t at = 0; at + width + 1 < found.size(); ++at) {
    if (at % width == width - 1) continue;
    const double gain = (found[at + 1] + found[at + width]) - (found[at] + found[at + width + 1]);
    const double rounding =
        0x1p-22 * (std::abs(found[at]) + std::abs(found[at + width + 1]));  // of float32 costs
    if (!is_finite(gain)) return false;
    if (std::abs(gain) > rounding) (gain > 0 ? gains : losses) += std::abs(gain);
  }
  return gains > 0 && losses <= tolerated_noise * gains;
}

}  // namespace

std::optional<WarmStart> monge_start(int32_t size, const PriceLookup& prices) {
  constexpr int32_t samples = 16;
  if (size < samples) return std::nullopt;
  std::vector<int32_t> lines(samples);
  for (int32_t i = 0; i < samples; ++i) {
    lines[i] = static_cast<int32_t>(int64_t{i} * size / samples);
  }
  if (!is_nearly_monge(prices, find_order(prices, lines))) return std::nullopt;

  lines.resize(size);
  std::ranges::iota(lines, 0);
  const Order order = find_order(prices, lines);
  std::vector<Place> places;
  for (int32_t i = 1; i < size; ++i) {
    for (const int32_t row : {order.rows[i - 1], order.rows[i]}) {
      places.push_back({row, order.columns[i]});
      places.push_back({row, order.columns[i - 1]});
    }
  }
  const std::vector<double> found = prices(places);

  // Each step between neighbouring columns is bounded by the two rows on the diagonal there.
  WarmStart start{std::vector<int32_t>(size), std::vector<double>(size)};
  start.column_of[order.rows[0]] = order.columns[0];
  for (int32_t i = 1; i < size; ++i) {
    const double* const block = &found[std::size_t{4} * (i - 1)];
    const double step = ((block[0] - block[1]) + (block[2] - block[3])) / 2;
    if (!is_finite(step)) return std::nullopt;
    start.v[order.columns[i]] = start.v[order.columns[i - 1]] + step;
    start.column_of[order.rows[i]] = order.columns[i];
  }
  return start;
}

}  // namespace motes::matching
