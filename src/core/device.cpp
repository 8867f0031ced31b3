#include <charconv>
#include <cstdlib>

#include "core/check.hpp"
#include "core/cuda/runtime.hpp"

namespace motes {

Device Device::parse(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda(cuda::current_device());
  constexpr std::string_view prefix = "cuda:";
  if (name.starts_with(prefix)) {
    int index = 0;
    const auto [end, error] = std::from_chars(name.begin() + prefix.size(), name.end(), index);
    if (error == std::errc{} && end == name.end() && index >= 0) return cuda(index);
  }
  throw InvalidArgument(text("device must be 'cpu', 'cuda' or 'cuda:N', not '", name, "'"));
}

std::string Device::name() const { return is_cuda() ? text("cuda:", index) : "cpu"; }

std::vector<Device> devices() {
  std::vector<Device> found{Device::cpu()};
  const int gpus = cuda::availability().count;
  for (int index = 0; index < gpus; ++index) found.push_back(Device::cuda(index));
  return found;
}

std::string why_no_gpu() { return cuda::availability().why_none; }

std::string_view name(Isa isa) {
  if (isa == Isa::avx512) return "avx512";
  return isa == Isa::avx2 ? "avx2" : "baseline";
}

bool is_supported(Isa isa) {
#ifdef __x86_64__
  // These mirror the compiler flags in cmake/Leaves.cmake.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  if (isa == Isa::avx2) return avx2;
  if (isa == Isa::avx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  }
#endif
  return isa == Isa::baseline;
}

Isa default_isa() {
  static const Isa chosen = [] {
    const char* setting = std::getenv("MOTES_ISA");
    const std::string_view wanted = setting != nullptr ? setting : "";
    for (const Isa isa : {Isa::avx512, Isa::avx2, Isa::baseline}) {
      if (wanted.empty() ? is_supported(isa) : wanted == name(isa)) {
        require(is_supported(isa), "MOTES_ISA is ", wanted, ", which this CPU does not support");
        return isa;
      }
    }
    throw InvalidArgument(text("MOTES_ISA must be avx512, avx2 or baseline, not '", wanted, "'"));
  }();
  return chosen;
}

}  // namespace motes
