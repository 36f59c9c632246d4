#pragma once

#include <string_view>

#include "model/op.hpp"
#include "readers/pytorch/raw_event.hpp"

namespace tensorpath::pytorch {

OpKind kind_of_op(std::string_view name);

/// The op that a name and its recorded inputs describe. Whatever is absent or makes no sense stays
/// unknown.
Op describe_op(std::string_view name, const RawEvent& inputs);

}  // namespace tensorpath::pytorch
