#pragma once

#include "motes/assign.hpp"
#include "motes/core.hpp"
#include "motes/hough.hpp"
#include "motes/link.hpp"
#include "motes/mean_shift.hpp"
#include "motes/nearest.hpp"
#include "motes/neighbors.hpp"
#include "motes/sum.hpp"
#include "motes/track_truth.hpp"
#include "motes/tracks.hpp"
