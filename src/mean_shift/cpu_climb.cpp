#include "mean_shift/cpu_backend.hpp"
#include "mean_shift/cpu_descent.hpp"

namespace motes::shift::on_cpu {
namespace {

/// One step for a group of seeds. `Sum` is the type that its windows are summed in.
template <class Sum>
class WindowQuestion {
  static constexpr bool exact = std::is_integral_v<Sum>;

 public:
  WindowQuestion(const Hill& hill, int set, int step)
      : columns(hill.support.width + hill.support.term_count()),
        sums(exact ? hill.support.term_count() : 0),
        hill_(hill),
        scale_(hill.scales[set]),
        width_(hill.support.width),
        step_(step),
        block_(std::size_t{seed_block} * width_),
        totals_(std::size_t{seed_block} * (width_ + 2)) {}

  int columns;
  int sums;

  Shell shell(Descent&, const Open&, const double*, double radius) const {
    const Shell shell = Shell::around(scale_.window, radius);
    return {exact ? shell.inner : -1, shell.outer};
  }

  bool is_tiny(std::size_t seeds, int32_t points) const {
    return points <= 16 || (seeds <= 8 && points <= 64);
  }

  bool is_small(std::size_t seeds, int32_t points) const {
    if (points <= 32) return true;
    if (!exact || width_ > 4) return seeds <= 32;
    return seeds <= (points > 2000 ? 4 : 16);
  }

  void answer(Descent& descent, std::span<const int32_t> members, const Open& open) {
    for (std::size_t first = 0; first < members.size(); first += seed_block) {
      const auto block =
          members.subspan(first, std::min<std::size_t>(seed_block, members.size() - first));
      for (int lane = 0; lane < seed_block; ++lane) {
        const double* const position =
            hill_.seeds.position(block[std::min<std::size_t>(lane, block.size() - 1)]);
        for (int axis = 0; axis < width_; ++axis) block_[axis * seed_block + lane] = position[axis];
      }
      sum_windows(descent.leaves(), open, static_cast<int>(block.size()));
      for (std::size_t lane = 0; lane < block.size(); ++lane) move(block[lane], &totals_[lane]);
      descent.note_work(int64_t{open.points.count} * width_ * seed_block);
    }
  }

 private:
  void sum_windows(const WidthLeaves& leaves, const Open& open, int count) {
    if constexpr (exact) {
      for (int k = 0; k < sums; ++k) {
        std::fill_n(&totals_[k * seed_block], seed_block, open.settled_sums[k]);
      }
      leaves.sum_exactly(open.points, width_, scale_, block_.data(), count, totals_.data());
    } else {
      std::ranges::fill(totals_, 0);
      const auto sum =
          hill_.support.summing == Summing::ordered_flat ? leaves.sum_flat : leaves.sum_gaussian;
      sum(open.points, width_, scale_, block_.data(), count, totals_.data());
    }
  }

  void move(int32_t seed, const Sum* totals) const {
    const auto total = [&](int k) { return totals[k * seed_block]; };
    double* const position = hill_.seeds.position(seed);
    double squared_move = 0;
    for (int axis = 0; axis < width_; ++axis) {
      const double next = moved(scale_, position[axis], total(axis), total(width_));
      squared_move += square(next - std::exchange(position[axis], next));
    }
    hill_.seeds.judge(seed, scale_, step_, static_cast<double>(total(exact ? width_ : width_ + 1)),
                      squared_move);
  }

  const Hill& hill_;
  Scale scale_;
  int width_;
  int step_;
  std::vector<double> block_;
  std::vector<Sum> totals_;
};

class CpuClimber final : public Climber {
 public:
  CpuClimber(Call& call, const Hill& hill)
      : hill_(hill),
        descents_(call, {hill.seeds.positions, hill.seeds.sets, hill.seeds.width}),
        last_step_(hill.seeds.sets.rows) {}

  int climb(Call&, View<const int32_t, 1> live, int step) override {
    // Seeds that were neighbours still are, so the order of the last step is kept.
    const bool is_first = order_.empty();
    if (is_first) {
      order_.assign(live.begin(), live.end());
    } else {
      for (const int32_t seed : live) last_step_[seed] = step;
      std::erase_if(order_, [&](int32_t seed) { return last_step_[seed] != step; });
    }
    const auto step_group = [&](Descent& descent, Group group) {
      const auto ask = [&](auto question) {
        descent.run(group.members, points_of(hill_.support, group.set), question);
      };
      if (hill_.support.summing == Summing::exact) {
        ask(WindowQuestion<uint64_t>(hill_, group.set, step));
      } else {
        ask(WindowQuestion<double>(hill_, group.set, step));
      }
    };
    descents_.for_each_group(order_, hill_.largest_set, step_group, !is_first);
    return 1;
  }

 private:
  Hill hill_;
  Descents descents_;
  std::vector<int32_t> order_;
  std::vector<int> last_step_;
};

}  // namespace

std::unique_ptr<Climber> climber(Call& call, const Hill& hill) {
  return std::make_unique<CpuClimber>(call, hill);
}

}  // namespace motes::shift::on_cpu
