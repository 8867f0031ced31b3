#pragma once

#include "mean_shift/backends.hpp"

namespace motes::shift::on_gpu {

/// For the fixed widths, where boxes round tiles of points rule most of them in or out.
std::unique_ptr<Climber> tile_climber(Call& call, const Hill& hill);

/// For any width: every seed against every point.
std::unique_ptr<Climber> dense_climber(Call& call, const Hill& hill);

void ranked_distances(Call& call, Rows points, const Support& support, const int32_t* ranks,
                      double* distances);

}  // namespace motes::shift::on_gpu
