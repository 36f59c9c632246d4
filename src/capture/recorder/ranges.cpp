#include "capture/recorder/ranges.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "capture/recorder/guest.hpp"
#include "capture/recorder/origins.hpp"
#include "core/base/clock.hpp"
#include "core/base/text.hpp"

namespace tensorpath::record {
namespace {

/// PyTorch's emit_nvtx() ends each name with counters.
std::string_view without_counters(std::string_view name) {
  constexpr std::size_t longest = 512;
  return name.substr(0, std::min({name.find(", seq = "), name.find(", op_id = "), longest}));
}

std::string with_numbers_hidden(std::string_view name) {
  std::string hidden;
  for (const char c : name) {
    if (!is_digit(c) || !hidden.ends_with('#')) hidden += is_digit(c) ? '#' : c;
  }
  return hidden;
}

}  // namespace

Ranges& Ranges::instance() {
  // Never destroyed, as other threads may use it during exit. A forked child starts afresh, because
  // a thread that it lacks may hold the lock.
  static Ranges* ranges = [] {
    pthread_atfork(nullptr, nullptr, [] {
      if (auto* fresh = new (std::nothrow) Ranges) ranges = fresh;
    });
    return new Ranges;
  }();
  return *ranges;
}

std::uint32_t Ranges::number_of(std::uint32_t parent, std::string_view name) {
  // Names such as "step 12345" never stop coming.
  constexpr int most_numbered_siblings = 200;
  recording::RangeName wanted{parent, std::string(name)};
  if (const std::uint32_t number = names_.find(wanted)) return number;
  const bool filling_up = names_.size() >= Origins::most_range_names / (parent == 0 ? 4 : 2);
  if (children_[parent] >= most_numbered_siblings || filling_up)
    wanted.name = with_numbers_hidden(name);
  if (const std::uint32_t number = names_.find(wanted)) return number;
  if (names_.size() >= Origins::most_range_names) return 0;
  ++children_[parent];
  return names_.add(wanted);
}

void Ranges::renumber(Stack& stack) {
  // More started ranges than this do not nest, but run side by side, as a server's requests do.
  constexpr int most_nested_starts = 4;
  std::uint32_t around = stack.base;
  std::uint32_t pushed_around = stack.base;
  int starts = 0;
  bool unnamed = false;
  for (Open& range : stack.open) {
    const bool is_beside = range.id != 0 && ++starts > most_nested_starts;
    const std::uint32_t parent = is_beside ? pushed_around : around;
    if (std::exchange(range.parent, parent) != parent)
      range.number = unnamed ? 0 : number_of(parent, range.name);
    around = range.number;
    if (range.id == 0) pushed_around = around;
    unnamed = around == 0;
  }
}

std::uint32_t Ranges::innermost(int thread) const {
  auto stack = stacks_.find(thread);
  // The backward pass belongs to the range around the call that waits for it.
  if (stack == stacks_.end() && on_gradient_thread()) stack = stacks_.find(main_thread_);
  return stack == stacks_.end() ? 0 : stack->second.open.back().number;
}

int Ranges::open(Open range) {
  constexpr std::size_t deepest = 256;
  const std::scoped_lock lock(mutex_);
  if (!used_.exchange(true)) main_thread_ = getpid();
  const std::uint32_t base = innermost(thread_id());
  Stack& stack = stacks_.try_emplace(thread_id(), Stack{.base = base}).first->second;
  if (stack.open.size() >= deepest) {
    stack.too_deep += range.id == 0 ? 1 : 0;
    ++lost_;
    return -1;
  }
  range.start_ns = wall_ns();
  stack.open.push_back(std::move(range));
  renumber(stack);
  return static_cast<int>(stack.open.size()) - 1;
}

void Ranges::close(Stacks::iterator stack, std::size_t index) {
  constexpr std::size_t most_waiting = 1U << 19;
  std::vector<Open>& open = stack->second.open;
  const Open& range = open[index];
  if (keeping_ && (range.number == 0 || ended_.size() >= most_waiting)) {
    ++lost_;
  } else if (keeping_) {
    ended_.push_back(
        {range.number,
         static_cast<std::uint32_t>(stack->first),
         {range.start_ns},
         static_cast<std::uint64_t>(std::max<std::int64_t>(wall_ns() - range.start_ns, 0))});
  }
  open.erase(open.begin() + static_cast<std::ptrdiff_t>(index));
  if (index < open.size()) renumber(stack->second);
  if (open.empty()) stacks_.erase(stack);
}

int Ranges::push(const void* domain, std::string_view name) {
  // NCCL ends these through an extension of NVTX, which does not reach the recorder.
  if (name.starts_with("NCCL:ncclComm")) return -1;
  return open({.domain = domain, .name = std::string(without_counters(name))});
}

int Ranges::pop(const void* domain) {
  const std::scoped_lock lock(mutex_);
  const auto stack = stacks_.find(thread_id());
  if (stack == stacks_.end()) return -1;
  if (stack->second.too_deep > 0) {
    --stack->second.too_deep;
    return -1;
  }
  for (std::size_t i = stack->second.open.size(); i-- > 0;) {
    const Open& range = stack->second.open[i];
    if (range.id != 0 || range.domain != domain) continue;
    close(stack, i);
    return static_cast<int>(i);
  }
  return -1;
}

std::uint64_t Ranges::start(std::string_view name) {
  const std::uint64_t id = ++last_id_;
  open({.id = id, .name = std::string(without_counters(name))});
  return id;
}

void Ranges::end(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  for (auto stack = stacks_.begin(); id != 0 && stack != stacks_.end(); ++stack) {
    const std::vector<Open>& open = stack->second.open;
    const auto range = std::ranges::find(open, id, &Open::id);
    if (range == open.end()) continue;
    close(stack, static_cast<std::size_t>(range - open.begin()));
    return;
  }
}

std::uint32_t Ranges::current() {
  if (!used_) return 0;
  const std::scoped_lock lock(mutex_);
  return innermost(thread_id());
}

const char* Ranges::lasting_copy(std::string text) {
  const std::scoped_lock lock(mutex_);
  return texts_.insert(std::move(text)).first->c_str();
}

Ranges::Batch Ranges::take() {
  const std::scoped_lock lock(mutex_);
  return {names_.take_new(), std::exchange(ended_, {}), lost_};
}

}  // namespace tensorpath::record
