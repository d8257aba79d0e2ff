// From columns of ids and ratings to sorted sparse rows.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/sparse_rows.hpp"

namespace nar::ratings {

// Numbers the distinct values in order of first appearance. Returns the row where each appears.
template <class Word>
std::vector<Index> factorize(Span<const Word> values, Span<std::int32_t> numbers);

// numbers[i] = table[numbers[i]]
void renumber(Span<std::int32_t> numbers, Span<const std::int32_t> table, int n_threads);

// One entry for each input row. A row with a negative user, item or code is skipped.
struct Triples {
    Span<const std::int32_t> users;
    Span<const std::int32_t> items;
    Span<const std::int32_t> codes;
};

enum class Duplicates { refuse, keep_first, keep_last };

struct Pair {
    Index user;
    Index item;
};

// Fills `offsets`, and the first offsets.back() entries of `items` and `codes`. Under
// Duplicates::refuse, returns the first pair that has two different codes.
std::optional<Pair> assemble(const Triples& triples, Duplicates policy, Span<Index> offsets,
                             Span<std::int32_t> items, Span<cell::Code> codes, int n_threads);

// The position of each pair among the cells, or -1.
void locate(const SparseRows& cells, Span<const std::int32_t> users, Span<const std::int32_t> items,
            Span<Index> positions, int n_threads);

}  // namespace nar::ratings
