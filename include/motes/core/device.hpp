#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

struct CUstream_st;  // what cudaStream_t points to

namespace motes {

/// Where memory lives or work runs: the CPU, or one CUDA GPU.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {.kind = Kind::cuda, .index = index}; }
  /// Reads "cpu", "cuda" (the calling thread's current GPU) or "cuda:N".
  static Device parse(std::string_view name);

  constexpr bool is_cuda() const { return kind == Kind::cuda; }
  std::string name() const;
  friend constexpr bool operator==(Device, Device) = default;
};

/// The CPU, then every GPU that this process can use.
std::vector<Device> devices();

/// Why `devices()` lists no GPU; empty when it lists one.
std::string why_no_gpu();

/// Waits for the work queued on `stream`. Does nothing for the CPU.
void synchronize(Device device, CUstream_st* stream = nullptr);

/// The instruction sets that the CPU back ends are built for. Baseline is SSE2 or NEON.
enum class Isa : std::uint8_t { baseline, avx2, avx512 };

std::string_view name(Isa isa);
bool is_supported(Isa isa);

/// The widest instruction set of this CPU, or the one that MOTES_ISA names.
Isa default_isa();

/// The number of CPU threads that a call uses by default. It starts as OMP_NUM_THREADS, or else
/// as the number of cores that the process may run on.
int get_threads();
void set_threads(int threads);

}  // namespace motes
