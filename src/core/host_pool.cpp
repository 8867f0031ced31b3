#include "core/host_pool.hpp"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdlib>

#include "core/check.hpp"
#include "core/memory.hpp"

namespace motes {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;

#ifdef __SANITIZE_ADDRESS__
constexpr bool saves_allocations = false;  // reuse and slack would hide faults
#else
constexpr bool saves_allocations = true;
#endif

struct Block {
  void* data = nullptr;
  std::size_t bytes = 0;

  bool is_huge() const { return bytes >= 2 * huge_page; }
};

/// Freed blocks, the latest first. A thread that finds it busy goes to the system instead, so none
/// ever waits, not even in a child that was forked at a bad moment.
class Shelf {
 public:
  /// malloc reuses smaller ones well enough.
  static constexpr std::size_t smallest = 128 << 10;
  static constexpr std::size_t most_bytes = saves_allocations ? std::size_t{1} << 30 : 0;

  static bool takes(std::size_t bytes) { return smallest <= bytes && bytes <= most_bytes; }

  /// Returns no data if no block is a close fit.
  Block take(std::size_t bytes) {
    if (busy_.test_and_set()) return {};
    const auto fit = std::ranges::find_if(blocks_, [&](Block block) {
      return bytes <= block.bytes && block.bytes <= bytes + bytes / 2;
    });
    Block taken;
    if (fit != blocks_.end()) {
      taken = std::exchange(*fit, {});
      std::rotate(fit, fit + 1, blocks_.end());
    }
    busy_.clear();
    return taken;
  }

  void put(Block block) {
    if (!takes(block.bytes) || busy_.test_and_set()) return std::free(block.data);
#ifdef MADV_FREE
    // The kernel may now take the pages back whenever it is short of memory.
    if (block.is_huge()) madvise(block.data, block.bytes, MADV_FREE);
#endif
    std::free(std::exchange(blocks_.back(), block).data);
    std::rotate(blocks_.begin(), blocks_.end() - 1, blocks_.end());
    free_beyond(most_bytes);
    busy_.clear();
  }

  void clear() {
    if (busy_.test_and_set()) return;
    free_beyond(0);
    busy_.clear();
  }

 private:
  void free_beyond(std::size_t budget) {
    std::size_t held = 0;
    for (Block& block : blocks_) {
      held += block.bytes;
      if (held > budget) std::free(std::exchange(block, {}).data);
    }
  }

  std::array<Block, 128> blocks_{};  // enough for several on each thread
  std::atomic_flag busy_{};
};

constinit Shelf shelf;

/// Returns no data if there is no room.
Block fresh_block(std::size_t bytes) {
  if (!fits_in_host_memory(static_cast<double>(bytes))) return {};
  // With room to spare, since results grow and shrink a little from call to call.
  Block block{nullptr, Shelf::takes(bytes) ? bytes + bytes / 16 : bytes};
  if (block.is_huge()) block.bytes = (block.bytes + huge_page - 1) / huge_page * huge_page;
  const std::size_t alignment = block.is_huge() ? huge_page : Allocator::alignment;
  if (block.bytes < bytes || posix_memalign(&block.data, alignment, block.bytes) != 0) return {};
#ifdef MADV_HUGEPAGE
  if (block.is_huge()) madvise(block.data, block.bytes, MADV_HUGEPAGE);
#endif
  return block;
}

/// One plain allocation holds the block and its count, and is several times quicker than an aligned
/// one.
std::shared_ptr<void> small_block(std::size_t bytes) {
  std::size_t room = bytes + Allocator::alignment - 1;
  auto owner = std::make_shared_for_overwrite<std::byte[]>(room);
  void* data = owner.get();
  return {std::move(owner), std::align(Allocator::alignment, bytes, data, room)};
}

}  // namespace

std::shared_ptr<void> allocate_on_host(std::size_t bytes) {
  if (saves_allocations && bytes < Shelf::smallest) return small_block(bytes);
  Block block = Shelf::takes(bytes) ? shelf.take(bytes) : Block{};
  if (block.data == nullptr) block = fresh_block(bytes);
  if (block.data == nullptr) {
    shelf.clear();
    block = fresh_block(bytes);
  }
  if (block.data == nullptr) {
    throw OutOfMemory(text("cannot allocate ", bytes, " bytes of host memory"));
  }
  return {block.data, [block](void*) { shelf.put(block); }};
}

void trim_host_pool() { shelf.clear(); }

}  // namespace motes
