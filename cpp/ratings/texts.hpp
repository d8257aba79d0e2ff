// Ids that are text, coded once: hashed, and then the distinct ones sorted.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "core/views.hpp"

namespace nar::ratings {

// Numbers the distinct texts in the order of their bytes, which in UTF-8 is Python's order. There
// is a text for each of `numbers`. Returns a row where each appears.
std::vector<Index> code_texts(const std::function<std::string_view(Index)>& text_of_row,
                              Span<std::int32_t> numbers);

}  // namespace nar::ratings
