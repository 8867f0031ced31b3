#pragma once

#include "mean_shift/backends.hpp"

namespace motes::shift::on_cpu {

std::unique_ptr<Climber> climber(Call& call, const Hill& hill);

}  // namespace motes::shift::on_cpu
