#pragma once

#include "motes/core/array.hpp"
#include "motes/core/context.hpp"
#include "motes/core/device.hpp"
#include "motes/core/error.hpp"
#include "motes/core/view.hpp"
