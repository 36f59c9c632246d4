#include "devices/catalogue.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string>

#include "base/data_table.hpp"
#include "base/numbers.hpp"
#include "base/pattern.hpp"
#include "base/text.hpp"

namespace tensorpath {
namespace {

/// How much of a name must agree, from the strictest.
enum class Match : std::uint8_t { whole, any_memory, any_series };
constexpr std::array every_match{Match::whole, Match::any_memory, Match::any_series};

/// Lower-case letters and digits alone, so that "rtx-4090" and "GeForce RTX 4090" are the same.
std::string match_key(std::string_view name, Match match) {
  static const Pattern brand(R"(nvidia|geforce|tesla|jetson|\bgpu\b)");
  static const Pattern memory(R"(\b\d+ ?gb\b|\bhbm\d?e?\b)");
  static const Pattern series(R"(^\W*[rg]tx(?=\W*(a?\d)))");
  std::string key = to_lower(name.substr(0, 200));
  const auto erase = [&](const Pattern& pattern) {
    while (const auto found = pattern.search(key)) {
      key.erase(static_cast<std::size_t>(found->front().data() - key.data()),
                found->front().size());
    }
  };
  std::ranges::replace(key, '_', ' ');
  erase(brand);
  if (match >= Match::any_memory) erase(memory);
  if (match >= Match::any_series) erase(series);
  std::erase_if(key, [](char c) { return !is_digit(c) && (c < 'a' || c > 'z'); });
  return key;
}

struct CatalogueEntry {
  Device device;
  std::string_view source;
  std::map<Match, std::vector<std::string>> keys;  ///< Of its name and its aliases.
};

const std::vector<CatalogueEntry>& catalogue() {
  static const std::vector<CatalogueEntry> entries = [] {
    std::vector<CatalogueEntry> parsed;
    for (const DataRow& row : data_rows(data::devices)) {
      const auto cell = [&](std::size_t i) { return parse_number<double>(row[i]).value_or(0); };
      CatalogueEntry& entry = parsed.emplace_back();
      entry.device = {
          .name = std::string(row[0]),
          .architecture = static_cast<int>(std::lround(cell(2) * 10)),
          .sms = static_cast<int>(cell(3)),
          .tensor_cores = row[4] != "0",
          .rates = Rates{cell(5), cell(6), cell(7), cell(8), cell(9), cell(10), cell(11)},
          .tensor_core_count = static_cast<int>(cell(4))};
      entry.source = row[12];
      if (row[7].empty()) entry.device.rates.reset();
      std::vector<std::string_view> names = row[1].empty() ? DataRow{} : split(row[1], ';');
      names.push_back(row[0]);
      for (const Match match : every_match) {
        for (const std::string_view name : names)
          entry.keys[match].push_back(match_key(name, match));
      }
    }
    return parsed;
  }();
  return entries;
}

template <typename Agrees>
std::vector<Device> devices_where(std::string_view name, Match match, Agrees agrees) {
  const std::string key = match_key(name, match);
  std::vector<Device> found;
  for (const CatalogueEntry& entry : catalogue()) {
    const auto fits = [&](std::string_view listed) { return agrees(listed, key); };
    if (!key.empty() && std::ranges::any_of(entry.keys.at(match), fits))
      found.push_back(entry.device);
  }
  return found;
}

std::vector<Device> devices_named(std::string_view name, Match loosest) {
  for (const Match match : every_match) {
    if (match > loosest) break;
    std::vector<Device> found = devices_where(name, match, std::equal_to<>{});
    if (!found.empty()) return found;
  }
  return {};
}

/// TU116 and TU117 share compute capability 7.5 with the Turing chips that have Tensor Cores.
bool is_turing_without_tensor_cores(std::string_view name) {
  static const Pattern chips(
      R"((?i)GTX ?16|\bT(400|500|550|600|1000|1200|2000)\b|MX ?[45]50|CMP 30HX)");
  return chips.found_in(name);
}

/// nvprof cuts a name to 15 characters; "GeForce RTX 208" still gives the architecture.
void complete_from_prefix(Device& device) {
  const std::vector<Device> kin = devices_where(
      device.name, Match::any_memory,
      [](std::string_view listed, std::string_view key) { return listed.starts_with(key); });
  const auto alike = [&](const Device& other) {
    return other.architecture == kin.front().architecture;
  };
  if (!kin.empty() && std::ranges::all_of(kin, alike)) {
    device.architecture = kin.front().architecture;
  }
}

}  // namespace

std::vector<Device> catalogued_devices() {
  std::vector<Device> devices;
  for (const CatalogueEntry& entry : catalogue()) devices.push_back(entry.device);
  return devices;
}

std::vector<Device> find_devices(std::string_view query) {
  std::vector<Device> found = devices_named(query, Match::any_series);
  if (!found.empty()) return found;
  return devices_where(query, Match::any_memory, [](std::string_view listed, std::string_view key) {
    if (key.size() == 2 && is_digit(key.back())) return false;  // "M4" is no part of "SXM4"
    const std::size_t at = listed.find(key);
    const std::size_t end = at + key.size();  // "H20" is no part of "H200"
    return at != std::string_view::npos &&
           (end == listed.size() || !is_digit(key.back()) || !is_digit(listed[end]));
  });
}

Device complete_device(Device reported) {
  static const Pattern other_vendor("(?i)AMD|Radeon|Instinct|Intel");
  if (reported.cpu) return reported;
  if (!reported.nvidia || other_vendor.found_in(reported.name)) {
    return {.name = std::move(reported.name), .nvidia = false};
  }
  for (Device& listed : devices_named(reported.name, Match::any_memory)) {
    // Fewer SMs than listed is a MIG slice or another edition, with other peaks.
    if ((reported.sms == 0 || listed.sms == 0 || reported.sms == listed.sms) &&
        (reported.architecture == 0 || reported.architecture == listed.architecture)) {
      listed.name = std::move(reported.name);
      return listed;
    }
  }
  constexpr std::size_t nvprof_name_length = 15;
  if (reported.architecture == 0 && reported.name.size() >= nvprof_name_length - 1) {
    complete_from_prefix(reported);
  }
  if (is_turing_without_tensor_cores(reported.name)) {
    reported.architecture = architecture::turing;
    reported.tensor_cores = false;
  } else if (reported.architecture > 0) {
    reported.tensor_cores = reported.architecture >= architecture::volta;
  }
  return reported;
}

std::optional<bool> has_dla(const Device& device) {
  constexpr int spark = 121;
  if (contains(device.name, "Orin Nano")) return false;
  if (device.architecture == architecture::xavier) return true;
  // The driver calls every Orin just that, and the Nano among them has none.
  if (device.architecture == architecture::orin)
    return contains(device.name, "AGX") || contains(device.name, "NX") ? std::optional(true)
                                                                       : std::nullopt;
  if (device.architecture == 0 || device.architecture == spark) return std::nullopt;
  return false;
}

int dla_cores(const Device& device) {
  if (has_dla(device) != true) return 0;
  return contains(device.name, "Orin NX 8") ? 1 : 2;
}

std::string catalogue_source(const Device& device) {
  static const Pattern key(R"(\b[DLMSTW]\b)");
  static const std::map<char, std::string_view> credits{
      {'D', "NVIDIA's Deep-Learning-Accelerator-SW;"},
      {'L', "PyTorch Lightning's throughput table;"},
      {'M', "stas00/ml-engineering;"},
      {'S', "a third party's quotation of NVIDIA's figures;"},
      {'T', "TechPowerUp's GPU database, with derived peaks;"},
      {'W', "Wikipedia's GPU tables;"}};
  const auto entry = std::ranges::find(catalogue(), device, &CatalogueEntry::device);
  if (entry == catalogue().end()) return {};
  std::string text;
  std::string_view rest = entry->source;
  while (const auto found = key.search(rest)) {
    const auto at = static_cast<std::size_t>(found->front().data() - rest.data());
    text.append(rest.substr(0, at)).append(credits.at(rest[at]));
    rest.remove_prefix(at + 1);
  }
  if (text.ends_with(';')) text.pop_back();
  return text.append(rest);
}

std::optional<Device> stand_in_for(const Device& device) {
  std::optional<Device> nearest;
  for (const CatalogueEntry& entry : catalogue()) {
    const Device& other = entry.device;
    if (device.sms > 0 && other.rates && other.architecture == device.architecture &&
        other.tensor_cores == device.tensor_cores &&
        contains(other.name, "GeForce") == contains(device.name, "GeForce") &&
        (!nearest || std::abs(other.sms - device.sms) < std::abs(nearest->sms - device.sms))) {
      nearest = other;
    }
  }
  if (!nearest || !nearest->rates) return std::nullopt;
  Rates& rates = *nearest->rates;
  for (double* rate : {&rates.memory_gbs, &rates.fp32_tflops, &rates.tf32_tflops,
                       &rates.fp16_tflops, &rates.fp8_tflops, &rates.int8_tops}) {
    *rate *= static_cast<double>(device.sms) / nearest->sms;
  }
  nearest->sms = device.sms;
  return nearest;
}

}  // namespace tensorpath
