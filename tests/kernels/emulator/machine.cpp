#include "machine.hpp"

#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <vector>

namespace emulator {
namespace {

/// All ones is a NaN in every type, so whatever is read too early shows in the result.
constexpr std::byte poison{0xff};

struct Delivery {
  std::uint32_t offset;
  std::vector<std::byte> bytes;
};

struct Fiber {
  ucontext_t context{};
  std::vector<std::byte> stack = std::vector<std::byte>(64 << 10);
  std::function<bool()> ready;
  bool done = false;
  int exchanges = 0;
  std::deque<std::vector<Delivery>> copies;
};

struct Barrier {
  int arrived = 0;
  int generation = 0;
};

struct TransactionBarrier {
  std::int64_t awaited = 0;
  bool armed = false;
  std::uint32_t parity = 0;
  std::vector<Delivery> deliveries;
};

struct Machine {
  std::deque<std::vector<std::byte>> tensors;
  Grid grid;
  int block = 0;
  int thread = 0;
  std::function<void()> kernel;
  ucontext_t scheduler{};
  std::deque<Fiber> fibers;
  std::vector<std::byte> shared;
  std::array<Barrier, 48> barriers{};
  std::map<std::uint32_t, TransactionBarrier> transactions;
  std::array<std::array<Lane, 1024>, 2> lanes{};
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
Machine machine;

void require(bool condition, const char* fault) {
  if (condition) return;
  std::fprintf(stderr, "block %d, thread %d: %s\n", machine.block, machine.thread, fault);
  std::_Exit(1);
}

Fiber& self() { return machine.fibers[machine.thread]; }

void wait_until(std::function<bool()> ready) {
  if (ready()) return;
  self().ready = std::move(ready);
  swapcontext(&self().context, &machine.scheduler);
}

Delivery promise(std::uint32_t offset, const void* source, std::size_t bytes) {
  Delivery delivery{offset, std::vector<std::byte>(bytes)};
  if (source != nullptr) std::memcpy(delivery.bytes.data(), global(source, bytes), bytes);
  std::fill_n(shared(offset, bytes), bytes, poison);
  return delivery;
}

void deliver(const std::vector<Delivery>& deliveries) {
  for (const Delivery& delivery : deliveries)
    std::ranges::copy(delivery.bytes, shared(delivery.offset, delivery.bytes.size()));
}

void start_fiber(Fiber& fiber) {
  fiber.ready = nullptr;
  fiber.done = false;
  fiber.exchanges = 0;
  fiber.copies.assign(1, {});
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  fiber.context.uc_link = &machine.scheduler;
  makecontext(
      &fiber.context,
      [] {
        machine.kernel();
        self().done = true;
      },
      0);
}

void run_block() {
  machine.shared.assign(machine.grid.shared_bytes, poison);
  machine.barriers = {};
  machine.transactions.clear();
  machine.fibers.resize(machine.grid.threads);
  for (Fiber& fiber : machine.fibers) start_fiber(fiber);
  // One warp keeps going while it can, which is the order most likely to expose a race.
  for (bool moved = true; moved;) {
    moved = false;
    for (int warp = 0; warp < machine.grid.threads / 32;) {
      bool warp_moved = false;
      for (machine.thread = warp * 32; machine.thread < (warp + 1) * 32; ++machine.thread) {
        if (self().done || (self().ready && !self().ready())) continue;
        swapcontext(&machine.scheduler, &self().context);
        moved = warp_moved = true;
      }
      if (!warp_moved) ++warp;
    }
  }
  require(std::ranges::all_of(machine.fibers, &Fiber::done), "deadlock");
  for (const auto& [offset, barrier] : machine.transactions)
    require(!barrier.armed, "a copy outlives its block");
}

void launch(const Grid& grid, std::function<void()> kernel) {
  machine.grid = grid;
  machine.kernel = std::move(kernel);
  for (machine.block = 0; machine.block < grid.blocks; ++machine.block) run_block();
}

}  // namespace

std::byte* allocate(std::size_t bytes, bool from_input) {
  std::byte* data = machine.tensors.emplace_back(bytes, poison).data();
  if (from_input) require(std::fread(data, 1, bytes, stdin) == bytes, "the job is cut short");
  return data;
}

void run(const Grid& grid, void (*kernel)()) { launch(grid, kernel); }

void print(const void* tensor, std::size_t bytes) { std::fwrite(tensor, 1, bytes, stdout); }

int thread_index() { return machine.thread; }
int block_index() { return machine.block; }
int block_count() { return static_cast<int>(machine.grid.blocks); }

void synchronize(int barrier, int threads) {
  Barrier& state = machine.barriers.at(barrier);
  const int generation = state.generation;
  if (++state.arrived == (threads > 0 ? threads : machine.grid.threads))
    state = {0, generation + 1};
  wait_until([&state, generation] { return state.generation != generation; });
}

const Lane* exchange(const Lane& mine) {
  // Two buffers in turn, as no lane can get two exchanges ahead of another.
  auto& lanes = machine.lanes[self().exchanges++ % 2];
  lanes[machine.thread] = mine;
  synchronize(16 + (machine.thread / 32), 32);
  return &lanes[machine.thread - (machine.thread % 32)];
}

void* global(const void* address, std::size_t bytes) {
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  require(at % std::min<std::size_t>(bytes, 16) == 0, "misaligned global access");
  for (std::vector<std::byte>& tensor : machine.tensors) {
    const auto start = reinterpret_cast<std::uintptr_t>(tensor.data());
    if (at >= start && at + bytes <= start + tensor.size()) return tensor.data() + (at - start);
  }
  require(false, "global access out of bounds");
  return nullptr;
}

std::byte* shared(std::uint32_t offset, std::size_t bytes) {
  require(offset % std::min<std::size_t>(bytes, 16) == 0, "misaligned shared access");
  require(offset + bytes <= machine.shared.size(), "shared access out of bounds");
  return machine.shared.data() + offset;
}

void copy_async(std::uint32_t offset, const void* source, std::size_t bytes) {
  self().copies.back().push_back(promise(offset, source, bytes));
}

void commit_copies() { self().copies.emplace_back(); }

void wait_for_copies(std::size_t pending) {
  for (; self().copies.size() > pending + 1; self().copies.pop_front())
    deliver(self().copies.front());
}

void expect_bytes(std::uint32_t barrier, std::uint32_t bytes) {
  shared(barrier, 8);
  TransactionBarrier& state = machine.transactions[barrier];
  require(!state.armed, "a barrier is armed twice");
  state.armed = true;
  state.awaited += bytes;
}

void wait_for_barrier(std::uint32_t barrier, std::uint32_t parity) {
  TransactionBarrier& state = machine.transactions[barrier];
  wait_until(
      [&state, parity] { return state.parity != parity || (state.armed && state.awaited == 0); });
  if (state.parity != parity) return;
  deliver(state.deliveries);
  state = {.parity = parity ^ 1};
}

void bulk_load(std::uint32_t offset, const void* source, std::uint32_t bytes,
               std::uint32_t barrier) {
  machine.transactions[barrier].deliveries.push_back(promise(offset, source, bytes));
  machine.transactions[barrier].awaited -= bytes;
}

void tma_load(std::uint32_t offset, const Map& map, const std::array<int, 5>& origin,
              std::uint32_t barrier) {
  const std::uint32_t row_bytes = map.box[0] * map.element_bytes;
  const std::uint32_t pattern_bytes = map.swizzled ? row_bytes : 16;
  require(map.box[0] <= 256 && row_bytes % 16 == 0, "TMA has no such rows");
  require(offset % (8 * pattern_bytes) == 0, "a box starts inside a swizzle pattern");
  std::uint32_t rows = 1;
  for (int axis = 1; axis < 5; ++axis) {
    require(map.box[axis] <= 256 && map.steps[axis] <= 8 && map.stride_bytes[axis - 1] % 16 == 0,
            "the tensor map is past the hardware's limits");
    rows *= map.box[axis] / map.steps[axis];
  }
  for (std::uint32_t byte = 0; byte < rows * row_bytes; byte += 16) {
    const std::uint64_t channel = origin[0] + (byte % row_bytes / map.element_bytes);
    std::uint64_t source = channel * map.element_bytes;
    bool inside = channel < map.sizes[0];
    std::uint32_t row = byte / row_bytes;
    for (int axis = 1; axis < 5; ++axis) {
      const std::uint32_t extent = map.box[axis] / map.steps[axis];
      const std::uint64_t at = origin[axis] + (std::int64_t{row % extent} * map.steps[axis]);
      row /= extent;
      inside = inside && at < map.sizes[axis];
      source += at * map.stride_bytes[axis - 1];
    }
    bulk_load(swizzle(offset + byte, pattern_bytes), inside ? map.tensor + source : nullptr, 16,
              barrier);
  }
}

int run(const Kernels& kernels) {
  Job job;
  require(std::fread(&job, sizeof job, 1, stdin) == 1, "there is no job");
  std::byte* first = allocate(job.first_bytes, true);
  std::byte* second = allocate(job.second_bytes, true);
  std::byte* bias = allocate(job.bias_bytes, true);
  std::array<void*, 10>& extras = job.arguments.extras;
  for (std::size_t i = 0; i < extras.size(); ++i)
    extras[i] =
        job.extra_bytes[i] > 0 ? allocate(job.extra_bytes[i], i + 1 < extras.size()) : nullptr;
  std::byte* packed = allocate(job.packed_bytes, false);
  std::byte* workspace = allocate(job.workspace_bytes, false);
  std::byte* result = job.in_place ? first : allocate(job.result_bytes, false);
  job.maps[0].tensor = first;
  job.maps[1].tensor = job.packed_bytes > 0 ? static_cast<std::byte*>(extras[0]) : second;
  launch(job.pack, [&] { kernels.pack(second, bias, packed); });
  launch(job.convolve, [&] {
    kernels.convolve(job.maps.data(), job.arguments, first, job.pack.blocks > 0 ? packed : second,
                     result, workspace);
  });
  launch(job.finish, [&] { kernels.finish(job.arguments, first, second, result, workspace); });
  print(job.convolve.blocks > 0 ? result : packed, job.result_bytes);
  if (extras.back() != nullptr) print(extras.back(), job.extra_bytes.back());
  return 0;
}

}  // namespace emulator
