#include "motes/link.hpp"

#include <map>
#include <numeric>

#include "cpp/backend.hpp"
#include "reference/assign.hpp"

namespace motes::test {
namespace {

using std::int64_t;
using Numbers = std::vector<int64_t>;

/// On a lattice of eighths, so that ties abound and every cost is exact.
struct Movie {
  int width;
  std::vector<double> positions{};
  Numbers frames{};
  std::vector<double> ranges{};
  double period = 0;

  /// In units of the range.
  reference::Real squared_length(int64_t from, int64_t to) const {
    reference::Real squared = 0;
    for (int axis = 0; axis < width; ++axis) {
      const double step = positions[to * width + axis] - positions[from * width + axis];
      const double length = (period > 0 ? std::remainder(step, period) : step) / ranges[axis];
      squared += length * length;
    }
    return squared <= 1 ? squared : reference::forbidden;
  }

  std::map<int64_t, Numbers> rows_by_frame() const {
    std::map<int64_t, Numbers> rows;
    for (int64_t row = 0; row < std::ssize(frames); ++row) rows[frames[row]].push_back(row);
    return rows;
  }
};

/// Replays the movie. Each frame's links must cost the least that its sources allow.
void expect_optimal(const Movie& movie, int64_t memory, const Numbers& tracks) {
  Numbers last_row;
  for (const auto& [frame, rows] : movie.rows_by_frame()) {
    std::vector<std::vector<reference::Real>> gains;
    for (const int64_t source : last_row) {
      if (frame - movie.frames[source] > memory + 1) continue;
      gains.emplace_back();
      for (const int64_t row : rows) gains.back().push_back(movie.squared_length(source, row) - 1);
    }
    reference::Real total = 0;
    for (const int64_t row : rows) {
      ASSERT_LE(tracks[row], std::ssize(last_row));
      if (tracks[row] == std::ssize(last_row)) {
        last_row.push_back(row);
        continue;
      }
      const int64_t source = std::exchange(last_row[tracks[row]], row);
      ASSERT_TRUE(movie.frames[source] < frame && frame - movie.frames[source] <= memory + 1);
      total += movie.squared_length(source, row) - 1;
    }
    ASSERT_EQ(total,
              std::ranges::min(reference::least_totals(gains, static_cast<int>(rows.size()))));
  }
}

class Link : public Backend {
 protected:
  Numbers tracks_of(const std::vector<double>& positions, const Numbers& frames,
                    const SearchRange& range, const LinkOptions& options = {}) {
    const auto width =
        static_cast<int64_t>(positions.size() / std::max<std::size_t>(frames.size(), 1));
    return fetch(link(place_rows(positions, std::max<int64_t>(width, 1)), place(frames), range,
                      options, context)
                     .track);
  }

  Movie random_movie() {
    Movie movie{pick({1, 2, 2, 3, 5})};
    const int side = between(12, movie.width == 1 ? 300 : movie.width == 2 ? 50 : 14);
    const bool is_round = one_in(2);
    for (int axis = 0; axis < movie.width; ++axis)
      movie.ranges.push_back(is_round ? 1 : pick({0.5, 1.0, 2.0}));
    movie.period = one_in(3) ? side / 8.0 : 0;
    const int first = between(-9, 9);
    for (int left = between(0, 120); left > 0; --left) {
      movie.frames.push_back(first + pick({0, 1, 2, 3, 5, 6, 9}));
      for (int axis = 0; axis < movie.width; ++axis)
        movie.positions.push_back(between(0, side) / 8.0);
    }
    if (one_in(2)) std::ranges::sort(movie.frames);
    return movie;
  }
};

TEST_P(Link, IsOptimalAndTheSameStreamedAndEverywhere) {
  for_each_case(120, [&] {
    const Movie movie = random_movie();
    const std::vector<double> edges(movie.width, movie.period);
    LinkOptions options{.memory = pick({0, 0, 1, 3})};
    if (movie.period > 0) options.cell = Cell<double>::box(edges);
    const Links links = link(place_rows(movie.positions, movie.width), place(movie.frames),
                             movie.ranges, options, context);
    const Numbers tracks = fetch(links.track);
    const std::vector<bool> flags = fetch(links.ambiguous);
    expect_optimal(movie, options.memory, tracks);
    EXPECT_EQ(links.ambiguous_count, std::ranges::count(flags, true));
    EXPECT_EQ(links.link_count,
              std::ssize(tracks) - (tracks.empty() ? 0 : std::ranges::max(tracks) + 1));

    const View<const double, 2> on_host(movie.positions.data(),
                                        {std::ssize(movie.frames), movie.width});
    EXPECT_EQ(tracks, fetch(link(on_host, movie.frames, movie.ranges, options,
                                 {.threads = 1, .isa = Isa::baseline})
                                .track));

    Linker linker(movie.ranges, options);
    for (const auto& [frame, rows] : movie.rows_by_frame()) {
      std::vector<float> positions;
      for (const int64_t row : rows)
        positions.insert(positions.end(), &on_host(row, 0), &on_host(row, 0) + movie.width);
      const Links step = linker.step(place_rows(positions, movie.width), {frame}, context);
      const Numbers step_tracks = fetch(step.track);
      const std::vector<bool> step_flags = fetch(step.ambiguous);
      for (std::size_t i = 0; i < rows.size(); ++i) {
        EXPECT_EQ(step_tracks[i], tracks[rows[i]]);
        EXPECT_EQ(step_flags[i], flags[rows[i]]);
      }
    }
  });
}

TEST_P(Link, BreaksTiesAlikeEverywhereInLargeTangles) {
  for_each_case(6, [&] {
    constexpr int count = 5000;
    const auto [width, side, range] =
        pick({std::tuple(2, 200, 2.0), std::tuple(3, 17, 2.0), std::tuple(6, 4, 1.5)});
    std::vector<double> positions(2 * count * width);
    std::ranges::generate(positions, [&] { return between(1, side); });
    Numbers frames(count, 0);
    frames.resize(2 * count, 1);
    const View<const double, 2> on_host(positions.data(), {2 * count, width});
    EXPECT_EQ(tracks_of(positions, frames, range),
              fetch(link(on_host, frames, range, {}, {.threads = 1, .isa = Isa::baseline}).track));
  });
}

TEST_P(Link, SolvesChainsAndGridsWhole) {
  const auto expect_all_followed = [&](int columns, int rows, double shift, double range) {
    std::vector<double> positions;
    Numbers frames;
    Numbers expected;
    for (const int frame : {0, 1}) {
      for (int i = 0; i < columns * rows; ++i) {
        positions.insert(positions.end(),
                         {i % columns + frame * shift, std::floor(1.0 * i / columns)});
        frames.push_back(frame);
        expected.push_back(i);
      }
    }
    EXPECT_EQ(tracks_of(positions, frames, range), expected);
  };
  expect_all_followed(31, 1, 0.3, 1);
  expect_all_followed(5, 6, 0.45, 1.3);
  expect_all_followed(90, 90, 0.45, 1.3);
}

TEST_P(Link, GetsTheAwkwardCasesRight) {
  EXPECT_EQ(tracks_of({-3, 0, 3, 0, 0, 4}, {0, 0, 1}, 6), (Numbers{0, 1, 0}));
  EXPECT_EQ(tracks_of({1, 1, 1}, {0, 1, 5}, 1), (Numbers{0, 0, 1}));
  EXPECT_EQ(tracks_of({1, 1, 1}, {0, 1, 5}, 1, {.memory = 3}), (Numbers{0, 0, 0}));
  EXPECT_EQ(tracks_of({1, 1}, {int64_t{1} << 52, -(int64_t{1} << 52)}, 1), (Numbers{1, 0}));
  const std::vector<double> edges{10, 10};
  EXPECT_EQ(tracks_of({9.9, 5, 0.1, 5}, {0, 1}, 1, {.cell = Cell<double>::box(edges)}),
            (Numbers{0, 0}));
  for (const double unit : {1.0, 0x1p-900, 0x1p900}) {
    EXPECT_EQ(tracks_of({0, 0, 3 * unit, 4 * unit}, {0, 1}, 5 * unit), (Numbers{0, 0}));
    EXPECT_EQ(tracks_of({0, 3 * unit, 2 * unit, 4 * unit}, {0, 0, 1, 1}, 5 * unit),
              (Numbers{0, 1, 0, 1}));
  }
  EXPECT_EQ(tracks_of({0, 100e-9}, {0, 1}, 20e-9), (Numbers{0, 1}));
  EXPECT_EQ(tracks_of({}, {}, 1), Numbers{});
}

TEST_P(Link, SearchesRoundPredictions) {
  Linker linker(1.0, {.memory = 1});
  const auto step = [&](const std::vector<double>& positions,
                        const std::vector<double>& predicted) {
    LinkStep<double> options;
    if (!predicted.empty()) options.predicted = place_rows(predicted, 1);
    return fetch(linker.step(place_rows(positions, 1), options, context).track);
  };
  EXPECT_EQ(step({0, 10}, {}), (Numbers{0, 1}));
  EXPECT_EQ(step({10}, {10, 0}), Numbers{0});
  EXPECT_EQ(fetch(linker.sources().track), (Numbers{0, 1}));
  EXPECT_EQ(fetch(linker.sources().frame), (Numbers{1, 0}));
  EXPECT_TRUE(refuses("predicted must have", [&] { step({1}, {1, 2, 3}); }));
  EXPECT_TRUE(
      refuses("frames must rise", [&] { linker.step(place_rows<double>({1}, 1), {1}, context); }));
  EXPECT_EQ(step({-10, 20}, {20, -10}), (Numbers{1, 0}));
}

TEST_P(Link, RefusesBadInput) {
  EXPECT_TRUE(refuses("NaN at row 1, column 0", [&] { tracks_of({0, NAN}, {5, 0}, 1); }));
  EXPECT_TRUE(refuses("search_range must be positive", [&] { tracks_of({0}, {0}, 0.0); }));
  EXPECT_TRUE(
      refuses("search_range has 2 lengths", [&] { tracks_of({0}, {0}, std::vector{1.0, 1.0}); }));
  EXPECT_TRUE(refuses("memory must be", [&] { tracks_of({0}, {0}, 1, {.memory = -1}); }));
  EXPECT_TRUE(refuses("below 2**53", [&] { tracks_of({0}, {int64_t{1} << 60}, 1); }));
}

MOTES_ON_EVERY_BACKEND(Link);

}  // namespace
}  // namespace motes::test
