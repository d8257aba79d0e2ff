#include "ratings/texts.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include "core/memory.hpp"

namespace nar::ratings {
namespace {

struct KeyedText {
    std::uint64_t key;
    std::int32_t position;
};

// Radix sort, which skips the bytes that all the keys share. `spare` is as long as `run`.
void sort_by_key(Span<KeyedText> run, Span<KeyedText> spare) {
    if (length(run) < 256) {
        std::ranges::sort(run, {}, &KeyedText::key);
        return;
    }
    std::uint64_t differing = 0;
    for (const KeyedText& text : run) differing |= text.key ^ run[0].key;
    Span<KeyedText> from = run;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        const auto digit = [shift](std::uint64_t key) { return key >> shift & 255U; };
        if (digit(differing) == 0) continue;
        std::array<Index, 256> places{};
        for (const KeyedText& text : from) ++places[digit(text.key)];
        std::exclusive_scan(places.begin(), places.end(), places.begin(), Index{0});
        for (const KeyedText& text : from) spare[places[digit(text.key)]++] = text;
        std::swap(from, spare);
    }
    if (from.data() != run.data()) std::ranges::copy(from, run.begin());
}

// Seven bytes from `depth` on, and then how many are left, of which eight stands for more.
std::uint64_t key_of(std::string_view text, Index depth) {
    const Index n_left = length(text) - depth;
    std::uint64_t key = 0;
    for (Index i = 0; i < std::min<Index>(n_left, 7); ++i) {
        const std::uint64_t byte = static_cast<unsigned char>(text[depth + i]);
        key |= byte << static_cast<unsigned>(48 - 8 * i);
    }
    return key << 8U | static_cast<std::uint64_t>(std::min<Index>(n_left, 8));
}

std::vector<KeyedText> sorted(Span<const std::string_view> texts) {
    struct Run {
        Index begin, size, depth;  // its texts agree in the first `depth` bytes
    };
    std::vector<KeyedText> keyed(texts.size());
    std::vector<KeyedText> spare(texts.size());
    for (Index i = 0; i < length(texts); ++i) keyed[i].position = static_cast<std::int32_t>(i);
    for (std::vector<Run> waiting{{0, length(texts), 0}}; !waiting.empty();) {
        const auto [begin, size, depth] = waiting.back();
        waiting.pop_back();
        const auto run = Span<KeyedText>(keyed).subspan(begin, size);
        for (KeyedText& text : run) text.key = key_of(texts[text.position], depth);
        sort_by_key(run, Span<KeyedText>(spare).first(size));
        for (Index first = 0, end = 0; first < size; first = end) {
            while (end < size && run[end].key == run[first].key) ++end;
            const bool goes_on = run[first].key % 256 == 8;
            if (goes_on && end - first > 1)
                waiting.push_back({begin + first, end - first, depth + 7});
        }
    }
    return keyed;
}

// An open-addressing table from texts to their numbers, at most half full.
class Dictionary {
  public:
    std::vector<std::string_view> texts;

    explicit Dictionary(Index n_rows)
        : entries_(std::bit_ceil(2 * std::clamp<std::size_t>(n_rows, 1, 131072))) {
        texts.reserve(entries_.size() / 2);
    }

    static std::uint32_t hash_of(std::string_view text) {
        return static_cast<std::uint32_t>(std::hash<std::string_view>{}(text));
    }

    void fetch(std::uint32_t hash) const { prefetch(&entries_[hash & (entries_.size() - 1)]); }

    std::int32_t number_of(std::string_view text, std::uint32_t hash) {
        Entry& found = find(hash, [&](const Entry& entry) {
            return entry.hash == hash && texts[entry.number] == text;
        });
        if (found.number >= 0) return found.number;
        require(length(texts) < std::numeric_limits<std::int32_t>::max(),
                "there are more than 2,147,483,647 distinct ids");
        found = {hash, static_cast<std::int32_t>(texts.size())};
        texts.push_back(text);
        if (2 * texts.size() > entries_.size()) grow();
        return static_cast<std::int32_t>(texts.size() - 1);
    }

  private:
    struct Entry {
        std::uint32_t hash = 0;
        std::int32_t number = -1;
    };

    template <class Matches>
    Entry& find(std::uint32_t hash, const Matches& matches) {
        const std::size_t mask = entries_.size() - 1;
        std::size_t place = hash & mask;
        while (entries_[place].number >= 0 && !matches(entries_[place])) place = (place + 1) & mask;
        return entries_[place];
    }

    void grow() {
        std::vector<Entry> old(4 * entries_.size());
        old.swap(entries_);
        for (const Entry& kept : old) {
            if (kept.number >= 0) find(kept.hash, [](const Entry&) { return false; }) = kept;
        }
    }

    std::vector<Entry> entries_;
};

}  // namespace

std::vector<Index> code_texts(const std::function<std::string_view(Index)>& text_of_row,
                              Span<std::int32_t> numbers) {
    constexpr Index run = 16;  // rows whose entries are fetched together
    Dictionary dictionary(length(numbers));
    std::vector<Index> first_rows;
    first_rows.reserve(dictionary.texts.capacity());
    std::array<std::string_view, run> texts;
    std::array<std::uint32_t, run> hashes{};
    for (Index first = 0; first < length(numbers); first += run) {
        const Index count = std::min(run, length(numbers) - first);
        for (Index i = 0; i < count; ++i) {
            texts[i] = text_of_row(first + i);
            hashes[i] = Dictionary::hash_of(texts[i]);
            dictionary.fetch(hashes[i]);
        }
        for (Index i = 0; i < count; ++i) {
            numbers[first + i] = dictionary.number_of(texts[i], hashes[i]);
            if (numbers[first + i] == length(first_rows)) first_rows.push_back(first + i);
        }
    }
    std::vector<std::int32_t> ranks(first_rows.size());
    std::vector<Index> rows;
    rows.reserve(first_rows.size());
    for (const KeyedText& text : sorted(dictionary.texts)) {
        ranks[text.position] = static_cast<std::int32_t>(rows.size());
        rows.push_back(first_rows[text.position]);
    }
    for (std::int32_t& number : numbers) number = ranks[number];
    return rows;
}

}  // namespace nar::ratings
