#include "cuda/timer.hpp"

namespace tensorpath::cuda {

double time_us(Stream stream, int warm_ups, int repeats, const std::function<void()>& work) {
  const Event start;
  const Event end;
  // These also keep the GPU busy while the timed calls are queued.
  for (int i = 0; i < warm_ups; ++i) work();
  start.record(stream);
  for (int i = 0; i < repeats; ++i) work();
  end.record(stream);
  return end.microseconds_since(start) / repeats;
}

}  // namespace tensorpath::cuda
