// One set, as the CPU's search of all pairs sees it.
#pragma once

#include <optional>

#include "core/memory.hpp"
#include "neighbors/cpu_all_pairs_leaves.hpp"
#include "neighbors/plan.hpp"

namespace motes::search {

struct SmallSetPlan {
  double dual[3][3];
  double periods[3][3];
  double per_unit;
  /// How far, beyond a relative error, the filter and the exact test may differ on a distance.
  double slack;
  float margin[3];
  int steps[3];  // in a block
  /// How many sites a grid would make of each point.
  double images;

  int block_size() const { return steps[0] * steps[1] * steps[2]; }

  /// Nothing if float32 is too coarse for the set, or if it has a fault, which the grid will name.
  template <class T>
  static std::optional<SmallSetPlan> of(const Problem<T>& problem, int set, Survey survey) {
    const PairGeometry<T>& geometry = problem.geometry;
    if (survey.low_along(0) > survey.high_along(0)) survey = {};  // the set is empty
    const double radius =
        geometry.radii != nullptr ? survey.largest[Survey::radius] : double{geometry.radius};
    Lattice lattice{};
    CellGrid grid{};
    Box<double> box{};
    if (problem.is_periodic() &&
        plan_images(geometry, set, survey, radius, lattice, grid, box) != Fault::none) {
      return std::nullopt;
    }

    SmallSetPlan plan{};
    plan.per_unit = 1 / GridSearch<T>::reach(grid, radius);
    plan.images = 1;
    double longest = 0;  // a bound on all that the filter adds up
    for (int k = 0; k < 3; ++k) {
      const double margin = lattice.margin[k] > 0 ? lattice.margin[k] * (1 + 0x1p-18) + 0x1p-18 : 0;
      if (!(margin < 64)) return std::nullopt;
      plan.margin[k] = static_cast<float>(margin);
      plan.steps[k] = static_cast<int>(2 * margin * (1 + 0x1p-18)) + 1;
      plan.images *= 1 + 2 * margin;
      longest += 2 * (survey.high_along(k) - survey.low_along(k));
      for (int axis = 0; axis < 3; ++axis) {
        plan.dual[k][axis] = lattice.dual[k][axis];
        plan.periods[k][axis] = grid.periods[k][axis];
        longest += (2 * plan.steps[k] + 4) * std::abs(grid.periods[k][axis]);
      }
    }
    if (!(longest * plan.per_unit < 4096)) return std::nullopt;
    plan.slack = grid.noise * plan.per_unit + 0x1p-20 * (longest * plan.per_unit + 1);
    return plan;
  }
};

/// One thread's candidates, for the set that it is working on.
template <class T>
class SmallSet {
 public:
  explicit SmallSet(const Problem<T>& problem) : problem_(problem) {}

  const ImageBlocks& blocks() const { return blocks_; }

  void load(int set, const SmallSetPlan& plan) {
    if (std::exchange(plan_, &plan) == &plan) return;
    const Cloud<T>& points = problem_.geometry.points;
    rows_ = points.sets.rows_of(set);
    make_room(static_cast<int>(rows_.size()) * plan.block_size());
    for (int k = 0; k < 3; ++k) {
      for (int axis = 0; axis < 3; ++axis) {
        blocks_.periods[k][axis] = static_cast<float>(plan.periods[k][axis] * plan.per_unit);
      }
    }
    Home* const homes = homes_.at_least(rows_.size());
    for (int64_t row = rows_.begin; row < rows_.end; ++row) {
      homes[row - rows_.begin] = home_of(points, row);
    }
    if (rows_.size() > 0) std::ranges::copy(homes->at, origin_);
    // Steps count from 1, so that no query goes back a negative number of them.
    int place = 0;
    for (int a = 1; a <= plan.steps[0]; ++a) {
      for (int b = 1; b <= plan.steps[1]; ++b) {
        for (int c = 1; c <= plan.steps[2]; ++c) put_in_each_block(place++, {a, b, c});
      }
    }
  }

  Asker asker(int32_t row) {
    const Home home = problem_.has_queries() ? home_of(problem_.geometry.queries, row)
                                             : homes_.at_least(0)[row - rows_.begin];
    Asker asker{};
    auto own = static_cast<int32_t>(row - rows_.begin);
    for (int k = 0; k < 3; ++k) {
      asker.at[k] = local(k, home.at[k]);
      asker.lead[k] = plan_->margin[k] + 1 - home.along[k];
      asker.shift[k] = home.shift[k];
      if (problem_.has_queries()) continue;
      own = own * plan_->steps[k] + static_cast<int32_t>(home.along[k] + asker.lead[k]) - 1;
    }
    asker.left_out = detail::left_out(problem_.leave_out, own);
    const double radius = problem_.geometry.radius_of(row) * plan_->per_unit;
    const double slack = plan_->slack + 0x1p-18 * radius;
    asker.surely_in = static_cast<float>(square(std::max(radius - slack, 0.0)));
    asker.surely_out = static_cast<float>(square(radius + slack));
    return asker;
  }

 private:
  /// A point's image inside the cell.
  struct Home {
    double at[3];
    float along[3];
    int32_t shift[3];
  };

  Home home_of(const Cloud<T>& cloud, int64_t row) const {
    const int dimensions = problem_.geometry.dimensions;
    double point[3];
    Home home{};
    for (int axis = 0; axis < 3; ++axis) {
      home.at[axis] = point[axis] =
          axis < dimensions ? cloud.coordinates[row * dimensions + axis] : 0;
    }
    for (int k = 0; blocks_.is_periodic && k < 3; ++k) {
      const double* const dual = plan_->dual[k];
      const double along = dual[0] * point[0] + dual[1] * point[1] + dual[2] * point[2];
      const auto truncated = static_cast<int32_t>(along);
      home.shift[k] = (truncated > along ? 1 : 0) - truncated;
      home.along[k] = static_cast<float>(along + home.shift[k]);
      for (int axis = 0; axis < 3; ++axis) home.at[axis] += home.shift[k] * plan_->periods[k][axis];
    }
    return home;
  }

  float local(int axis, double coordinate) const {
    return static_cast<float>((coordinate - origin_[axis]) * plan_->per_unit);
  }

  void make_room(int count) {
    const int64_t room = round_up(count, word_bits);
    float* const reals = reals_.at_least(6 * room);
    blocks_.rows = integers_.at_least(4 * room);
    blocks_.words = static_cast<int>(room / word_bits);
    for (int k = 0; k < 3; ++k) {
      blocks_.at[k] = reals + k * room;
      blocks_.along[k] = reals + (3 + k) * room;
      blocks_.shifts[k] = blocks_.rows + (1 + k) * room;
      constexpr float nowhere = 1e15F;
      std::fill(blocks_.at[k] + count, blocks_.at[k] + room, nowhere);
      std::fill(blocks_.along[k] + count, blocks_.along[k] + room, 0.0F);
      std::fill(blocks_.shifts[k] + count, blocks_.shifts[k] + room, 0);
    }
  }

  void put_in_each_block(int place, std::array<int, 3> steps) {
    const Home* const homes = homes_.at_least(0);
    const int stride = plan_->block_size();
    for (int axis = 0; axis < 3; ++axis) {
      double moved = 0;
      for (int k = 0; k < 3; ++k) moved += steps[k] * plan_->periods[k][axis];
      for (int64_t i = 0, at = place; i < rows_.size(); ++i, at += stride) {
        blocks_.rows[at] = static_cast<int32_t>(rows_.begin + i);
        blocks_.at[axis][at] = local(axis, homes[i].at[axis] + moved);
        blocks_.along[axis][at] = homes[i].along[axis];
        blocks_.shifts[axis][at] = homes[i].shift[axis] + steps[axis];
      }
    }
  }

  const Problem<T>& problem_;
  const SmallSetPlan* plan_ = nullptr;
  Range<int64_t> rows_;
  double origin_[3]{};
  ImageBlocks blocks_{.at = {},
                      .along = {},
                      .rows = nullptr,
                      .shifts = {},
                      .words = 0,
                      .is_periodic = problem_.is_periodic(),
                      .periods = {}};
  Growing<Home> homes_;
  Growing<float> reals_;
  Growing<int32_t> integers_;
};

}  // namespace motes::search
