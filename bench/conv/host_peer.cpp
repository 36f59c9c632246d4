// For host.py: oneDNN at its best, driven with no code of the product's, and the CPU's peak.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <oneapi/dnnl/dnnl.hpp>
#include <string>
#include <unordered_map>

namespace {

using Tag = dnnl::memory::format_tag;

/// With every tensor already in the form that it wants.
struct Peer {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  dnnl::primitive_desc description;
  dnnl::primitive primitive;
  std::array<int, 5> roles{};
  std::unordered_map<int, dnnl::memory> arguments;
};

dnnl::memory plain(Peer& peer, const dnnl::memory::desc& like, void* data) {
  dnnl::memory::dims strides(like.get_ndims(), 1);
  for (int i = like.get_ndims() - 1; i > 0; --i) strides[i - 1] = strides[i] * like.get_dims()[i];
  return {{like.get_dims(), like.get_data_type(), strides}, peer.engine, data};
}

/// For each pass: its two operands, the bias, the result and the scratch.
constexpr std::array<std::array<int, 5>, 3> roles_of_pass{
    {{DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD},
     {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DIFF_SRC, DNNL_ARG_SCRATCHPAD},
     {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_BIAS, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_SCRATCHPAD}}};

dnnl::memory::desc wanted_for(const Peer& peer, int role) {
  return peer.description.query_md(dnnl::query::exec_arg_md, role);
}

/// Multiplies and adds in twelve chains, which is enough to fill two units.
template <typename Vector>
[[gnu::always_inline]] inline double spin(std::int64_t turns) {
  std::array<Vector, 12> sums{};
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += static_cast<float>(i);
  for (std::int64_t turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = (sum * 0.999F) + 0.25F;
  }
  [[maybe_unused]] volatile float kept = 0;
  for (const Vector& sum : sums) kept = sum[0] + sum[(sizeof sum / 4) - 1];
  for (const Vector& sum : sums) asm volatile("" : : "m"(sum));
  return 2.0 * static_cast<double>(turns) * sizeof sums / 4;
}

using Floats4 [[gnu::vector_size(16)]] = float;
#ifdef __x86_64__
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;
[[gnu::target("avx512f")]] double spin_avx512(std::int64_t turns) { return spin<Floats16>(turns); }
[[gnu::target("avx2,fma")]] double spin_avx2(std::int64_t turns) { return spin<Floats8>(turns); }
#endif

double spin_widest(std::int64_t turns) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return spin_avx512(turns);
  if (__builtin_cpu_supports("fma")) return spin_avx2(turns);
#endif
  return spin<Floats4>(turns);
}

}  // namespace

extern "C" {

/// `numbers` has rank, batch, in, out, groups, whether bf16, the layouts of the input and the
/// output (oneDNN's choice, channels first, last, or in blocks of 8 or 16) and the pass. Then the
/// lists input, output, kernel, stride, dilation and padding. `bytes` gets the size of each of the
/// five buffers. Null if oneDNN declines.
void* make_peer(const std::int64_t* numbers, std::size_t* bytes) {
  const std::int64_t rank = numbers[0];
  const auto list = [&](dnnl::memory::dims start, std::int64_t index) {
    start.insert(start.end(), numbers + 9 + (index * rank), numbers + 9 + ((index + 1) * rank));
    return start;
  };
  constexpr std::array<std::array<Tag, 3>, 5> tags{{{Tag::any, Tag::any, Tag::any},
                                                    {Tag::ncw, Tag::nchw, Tag::ncdhw},
                                                    {Tag::nwc, Tag::nhwc, Tag::ndhwc},
                                                    {Tag::nCw8c, Tag::nChw8c, Tag::nCdhw8c},
                                                    {Tag::nCw16c, Tag::nChw16c, Tag::nCdhw16c}}};
  const auto type = numbers[5] != 0 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
  const std::int64_t groups = numbers[4];
  dnnl::memory::dims channels{groups, numbers[3] / groups, numbers[2] / groups};
  if (groups == 1) channels.erase(channels.begin());
  dnnl::memory::dims gaps = list({}, 4);
  for (std::int64_t& gap : gaps) --gap;
  dnnl::post_ops relu;
  relu.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  dnnl::primitive_attr options;
  const std::int64_t pass = numbers[8];
  if (pass == 0) options.set_post_ops(relu);
  options.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  auto peer = std::make_unique<Peer>();
  const dnnl::memory::desc x(list({numbers[1], numbers[2]}, 0), type, tags[numbers[6]][rank - 1]);
  const dnnl::memory::desc y(list({numbers[1], numbers[3]}, 1), type, tags[numbers[7]][rank - 1]);
  const dnnl::memory::desc w(list(channels, 2), type, Tag::any);
  const dnnl::memory::dims strides = list({}, 3);
  const dnnl::memory::dims padding = list({}, 5);
  constexpr auto any_way = dnnl::algorithm::convolution_auto;
  const dnnl::convolution_forward::primitive_desc forward(
      peer->engine,
      pass == 0 ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training, any_way,
      x, w, {{numbers[3]}, dnnl::memory::data_type::f32, Tag::a}, y, strides, gaps, padding,
      padding, options, true);
  if (!forward) return nullptr;
  peer->description = forward;
  if (pass == 1) {
    peer->description = dnnl::convolution_backward_data::primitive_desc(
        peer->engine, any_way, x, w, y, strides, gaps, padding, padding, forward, options, true);
  } else if (pass == 2) {
    peer->description = dnnl::convolution_backward_weights::primitive_desc(
        peer->engine, any_way, x, w, y, strides, gaps, padding, padding, forward, options, true);
  }
  if (!peer->description) return nullptr;
  peer->roles = roles_of_pass.at(pass);
  for (const int role : peer->roles) *bytes++ = wanted_for(*peer, role).get_size();
  return peer.release();
}

const char* peer_name(const Peer* peer) { return peer->description.impl_info_str(); }

/// Copies the two channels-first operands and the fp32 bias of `given` into the first three
/// buffers.
void load_peer(Peer* peer, void** given, void** buffers) {
  peer->primitive = dnnl::primitive(peer->description.get());
  const auto& roles = peer->roles;
  for (std::size_t i = 0; i < roles.size(); ++i) {
    if (wanted_for(*peer, roles[i]).is_zero()) continue;
    dnnl::memory& to =
        peer->arguments[roles[i]] = {wanted_for(*peer, roles[i]), peer->engine, buffers[i]};
    if (i >= 3) continue;
    dnnl::memory from = plain(*peer, to.get_desc(), given[i]);
    dnnl::reorder(from, to).execute(peer->stream, from, to);
  }
}

void run_peer(Peer* peer) {
  peer->primitive.execute(peer->stream, peer->arguments);
  peer->stream.wait();
}

void free_peer(Peer* peer) { delete peer; }

const char* peer_version() {
  const dnnl::version_t& v = *dnnl::version();
  static const std::string text =
      std::to_string(v.major) + "." + std::to_string(v.minor) + "." + std::to_string(v.patch);
  return text.c_str();
}

/// In fp32 operations a microsecond.
double multiply_add_rate(int threads) {
  double operations = 0;
  const auto start = std::chrono::steady_clock::now();
#pragma omp parallel num_threads(threads) reduction(+ : operations)
  operations += spin_widest(10'000'000);
  return operations /
         std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
             .count();
}
}
