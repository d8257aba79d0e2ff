#include "ratings/assembly.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "core/parallel.hpp"
#include "core/random.hpp"

namespace nar::ratings {
namespace {

// An open-addressing table from values to their numbers, at most a quarter full while it is small.
template <class Word>
class Numbering {
  public:
    struct Entry {
        Word value = 0;
        std::int32_t number = -1;
    };

    Entry& entry(Word value) {
        std::uint64_t position = scramble(value) & mask_;
        while (entries_[position].number >= 0 && entries_[position].value != value) {
            position = (position + 1) & mask_;
        }
        return entries_[position];
    }

    void make_room(Index n_values) {
        if ((n_values < 100'000 ? 4 : 2) * n_values < length(entries_)) return;
        std::vector<Entry> old(2 * entries_.size());
        old.swap(entries_);
        mask_ = entries_.size() - 1;
        for (const Entry& kept : old) {
            if (kept.number >= 0) entry(kept.value) = kept;
        }
    }

  private:
    std::vector<Entry> entries_ = std::vector<Entry>(1024);
    std::uint64_t mask_ = 1023;
};

// A stable counting sort by user.
void group_by_user(const Triples& triples, Span<Index> offsets, Span<std::int32_t> items,
                   Span<cell::Code> codes) {
    const auto for_each_run = [&](const auto& visit) {
        // Rows often come grouped already, and a run keeps its counter in a register.
        for (Index i = 0; i < length(triples.users);) {
            const std::int32_t user = triples.users[i];
            Index unused = 0;
            Index& counter = user >= 0 ? offsets[user + 1] : unused;
            Index count = counter;
            for (; i < length(triples.users) && triples.users[i] == user; ++i) {
                if (user >= 0 && triples.items[i] >= 0 && triples.codes[i] >= 0) visit(i, count++);
            }
            counter = count;
        }
    };
    std::fill(offsets.begin(), offsets.end(), 0);
    for_each_run([](Index, Index) {});
    std::exclusive_scan(offsets.begin(), offsets.end(), offsets.begin(), Index{0});
    for_each_run([&](Index row, Index position) {
        items[position] = triples.items[row];
        codes[position] = static_cast<cell::Code>(triples.codes[row]);
    });
}

// Sorts a row by item, keeping the order of repeats. Returns whether it has any.
bool sort_row(Span<std::int32_t> items, Span<cell::Code> codes, std::vector<std::uint64_t>& keys,
              std::vector<cell::Code>& unsorted) {
    const auto disorder = [&] {
        return std::adjacent_find(items.begin(), items.end(), std::greater_equal{}) != items.end();
    };
    if (!disorder()) return false;
    keys.resize(items.size());
    unsorted.assign(codes.begin(), codes.end());
    for (std::size_t i = 0; i < items.size(); ++i) {
        keys[i] = static_cast<std::uint64_t>(items[i]) << 32 | i;
    }
    std::sort(keys.begin(), keys.end());
    for (std::size_t i = 0; i < items.size(); ++i) {
        items[i] = static_cast<std::int32_t>(keys[i] >> 32);
        codes[i] = unsorted[static_cast<std::uint32_t>(keys[i])];
    }
    return disorder();
}

std::optional<Pair> merge_repeats(Duplicates policy, Span<Index> offsets, Span<std::int32_t> items,
                                  Span<cell::Code> codes) {
    Index read = 0;
    Index write = 0;
    for (Index user = 0; user + 1 < length(offsets); ++user) {
        for (; read < offsets[user + 1]; ++read) {
            if (write == offsets[user] || items[write - 1] != items[read]) {
                items[write] = items[read];
                codes[write++] = codes[read];
            } else if (policy == Duplicates::keep_last) {
                codes[write - 1] = codes[read];
            } else if (policy == Duplicates::refuse && codes[write - 1] != codes[read]) {
                return Pair{user, items[read]};
            }
        }
        offsets[user + 1] = write;
    }
    return std::nullopt;
}

}  // namespace

template <class Word>
std::vector<Index> factorize(Span<const Word> values, Span<std::int32_t> numbers) {
    std::vector<Index> first_rows;
    const auto number_of = [&](std::int32_t& number, Index row) {
        if (number < 0) {
            require(length(first_rows) < std::numeric_limits<std::int32_t>::max(),
                    "there are more than 2,147,483,647 distinct ids");
            number = static_cast<std::int32_t>(first_rows.size());
            first_rows.push_back(row);
        }
        return number;
    };
    Word highest = 0;
    for (const Word value : values) highest = std::max(highest, value);
    if (highest < values.size()) {  // small enough to index a table directly
        std::vector<std::int32_t> table(static_cast<std::size_t>(highest) + 1, -1);
        for (Index i = 0; i < length(values); ++i) numbers[i] = number_of(table[values[i]], i);
        return first_rows;
    }
    Numbering<Word> numbering;
    for (Index i = 0; i < length(values); ++i) {
        auto& entry = numbering.entry(values[i]);
        const bool is_new = entry.number < 0;
        numbers[i] = number_of(entry.number, i);
        if (is_new) {
            entry.value = values[i];
            numbering.make_room(length(first_rows));
        }
    }
    return first_rows;
}

template std::vector<Index> factorize(Span<const std::uint8_t>, Span<std::int32_t>);
template std::vector<Index> factorize(Span<const std::uint16_t>, Span<std::int32_t>);
template std::vector<Index> factorize(Span<const std::uint32_t>, Span<std::int32_t>);
template std::vector<Index> factorize(Span<const std::uint64_t>, Span<std::int32_t>);

void renumber(Span<std::int32_t> numbers, Span<const std::int32_t> table, int n_threads) {
    parallel_for(Blocks::of_size(length(numbers), 262144), n_threads, [&](Block block, int) {
        const auto part = numbers.subspan(block.begin, block.size());
        require_within<std::int32_t>(part, 0, length(table), "a number is out of range");
        for (std::int32_t& number : part) number = table[number];
    });
}

std::optional<Pair> assemble(const Triples& triples, Duplicates policy, Span<Index> offsets,
                             Span<std::int32_t> items, Span<cell::Code> codes, int n_threads) {
    require_within(triples.users, -1, length(offsets) - 1, "a user is out of range");
    group_by_user(triples, offsets, items, codes);
    std::atomic<bool> has_repeats{false};
    parallel_for(Blocks::of_work(offsets, 262144), n_threads, [&](Block block, int) {
        std::vector<std::uint64_t> keys;
        std::vector<cell::Code> unsorted;
        for (Index user = block.begin; user < block.end; ++user) {
            const Index begin = offsets[user];
            const Index size = offsets[user + 1] - begin;
            if (sort_row(items.subspan(begin, size), codes.subspan(begin, size), keys, unsorted)) {
                has_repeats = true;
            }
        }
    });
    return has_repeats ? merge_repeats(policy, offsets, items, codes) : std::nullopt;
}

void locate(const SparseRows& cells, Span<const std::int32_t> users, Span<const std::int32_t> items,
            Span<Index> positions, int n_threads) {
    require_within(users, 0, cells.n_rows(), "a user is out of range");
    parallel_for(Blocks::of_size(length(users), 65536), n_threads, [&](Block block, int) {
        for (Index i = block.begin; i < block.end; ++i)
            positions[i] = cells.find(users[i], items[i]);
    });
}

}  // namespace nar::ratings
