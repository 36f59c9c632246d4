#include "analysis/rules/support/thin_products.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/classify/name_table.hpp"
#include "analysis/classify/plain_name.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath {
namespace {

/// With 16-bit weights, each row is one operation for each byte. The ridge is where arithmetic
/// starts to take longer than memory, and at half of it memory clearly sets the pace.
bool is_thin_shape(const Context& context, const Matmul& matmul, DataType type) {
  const double usual_ridge = context.device.cpu ? 16 : 100;
  constexpr std::int64_t least_side = 256;
  const std::optional<Rates>& rates = context.device.rates;
  const double ridge = rates ? 1e3 * rates->tflops(type) / rates->memory_gbs : usual_ridge;
  const double per_byte = 2.0 * static_cast<double>(matmul.m) / bytes_per_element(type);
  return matmul.batch == 1 && std::min(matmul.n, matmul.k) >= std::max(least_side, 4 * matmul.m) &&
         2 * per_byte < ridge;
}

/// The projection to the vocabulary runs once in each pass, and no other layer is nearly so wide.
struct Passes {
  std::int64_t count = 0;
  double tokens = 0;
};

Passes count_passes(const std::vector<ThinProduct>& thin) {
  constexpr std::int64_t least_vocabulary = 8000;
  std::map<std::pair<std::int64_t, std::int64_t>, Passes> by_weights;
  for (const ThinProduct& product : thin) {
    if (product.shape == nullptr) continue;
    Passes& passes = by_weights[{product.shape->n, product.shape->k}];
    add_saturating(passes.count, product.site->calls);
    passes.tokens +=
        static_cast<double>(product.site->calls) * static_cast<double>(product.shape->m);
  }
  if (by_weights.size() < 3) return {};
  const auto& [sizes, widest] = *by_weights.rbegin();
  const bool is_rarest = std::ranges::count_if(by_weights, [&](const auto& entry) {
                           return entry.second.count <= by_weights.rbegin()->second.count;
                         }) == 1;
  return sizes.first >= least_vocabulary && is_rarest ? widest : Passes{};
}

}  // namespace

double ThinProduct::weight_bytes() const {
  if (shape == nullptr) return 0;
  return product({shape->n, shape->k}) *
         (site->type == DataType::fp4 ? 0.5 : bytes_per_element(site->type));
}

std::vector<ThinProduct> find_thin_products(const Context& context) {
  const auto computes_gradients = [](const Site& site) {
    const std::string& name = site.uses.front().kernel->name;
    return std::ranges::any_of(std::array{"backward", "Backward", "_bwd", "_bw_", "wgrad", "Adam"},
                               [&](const char* mark) { return contains(name, mark); });
  };
  if (context.is_training() || std::ranges::any_of(context.sites, computes_gradients)) return {};
  std::vector<ThinProduct> thin;
  for (const Site& site : context.sites) {
    const Kernel& main = *site.uses.front().kernel;
    const Matmul* shape = site.matmul();
    const bool multiplies = main.role == Role::matmul || main.role == Role::matrix_vector;
    if ((shape == nullptr && !multiplies) || site.kind == OpKind::convolution ||
        site.type == DataType::fp64)
      continue;
    const std::string name = plain_name(main.name);
    const bool is_thin = shape != nullptr
                             ? is_thin_shape(context, *shape, site.type)
                             : main.role == Role::matrix_vector || !look_up("rows", name).empty();
    if (is_thin)
      thin.push_back(
          {&site, shape, bytes_per_element(site.type) == 1 || !look_up("weights", name).empty()});
  }
  return thin;
}

std::vector<const Site*> find_prefill(const Context& context,
                                      const std::vector<ThinProduct>& thin) {
  std::set<std::pair<std::int64_t, std::int64_t>> weights;
  std::set<const Site*> decoding;
  for (const ThinProduct& product : thin) {
    decoding.insert(product.site);
    if (product.shape != nullptr) weights.emplace(product.shape->n, product.shape->k);
  }
  std::vector<const Site*> prefill;
  for (const Site& site : context.sites) {
    const Matmul* matmul = site.matmul();
    if (matmul != nullptr && !decoding.contains(&site) && weights.contains({matmul->n, matmul->k}))
      prefill.push_back(&site);
  }
  return prefill;
}

std::string describe_bandwidth(const Context& context, const std::vector<ThinProduct>& thin) {
  double bytes = 0;
  double shaped_us = 0;
  double unshaped_us = 0;
  for (const ThinProduct& product : thin) {
    bytes += product.weight_bytes() * static_cast<double>(product.site->calls);
    (product.shape != nullptr ? shaped_us : unshaped_us) += product.site->time_us;
  }
  if (shaped_us <= unshaped_us) return {};
  const double gbs = bytes / shaped_us / 1e3;
  const std::string read = fmt::format(" They read them at {:.0f} GB/s", gbs);
  const std::optional<Rates>& rates = context.device.rates;
  // Weights that stay in the cache can beat the memory.
  if (!rates || gbs > rates->memory_gbs) return read + ".";
  return fmt::format("{}, {} of this GPU's bandwidth.", read,
                     format_share(gbs / rates->memory_gbs));
}

std::string describe_decoding(const Context& context, const std::vector<ThinProduct>& thin) {
  const Passes passes = count_passes(thin);
  if (passes.count == 0) return {};
  double thin_us = 0;
  for (const ThinProduct& product : thin) thin_us += product.site->time_us;
  double prefill_us = 0;
  double prefill_flops = 0;
  for (const Site* site : find_prefill(context, thin)) {
    prefill_us += site->time_us;
    prefill_flops += site->matmul()->flops() * static_cast<double>(site->calls);
  }
  if (prefill_us > 0) {
    return fmt::format(
        " Prefill's matmuls take {} at {}, beside decoding's {}, which is {} for each of {:.0f} "
        "tokens.",
        format_time(prefill_us), format_rate(prefill_flops / prefill_us / 1e6),
        format_time(thin_us), format_time(thin_us / passes.tokens), passes.tokens);
  }
  const double all_us = context.time_where([](const Site&) { return true; });
  const double batch = passes.tokens / static_cast<double>(passes.count);
  return fmt::format(" With all {}, a token takes {}{}.", context.device.cpu ? "ops" : "kernels",
                     format_time(all_us / static_cast<double>(passes.count)),
                     batch > 1 ? fmt::format(" for each of {:.0f} sequences at once", batch) : "");
}

}  // namespace tensorpath
