// One user's best items so far. For kernel sources only.
#pragma once

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "ratings/ranking.hpp"

namespace nar::ratings {

// A heap with the worst on top. Items must come in ascending order, so that one cursor can walk
// along the user's barred items.
class Shortlist {
  public:
    void start(const Ranking& ranking, Index position) {
        ranking_ = &ranking;
        position_ = position;
        barred_ = ranking.barred.columns.data() + ranking.barred.begin(position);
        barred_end_ = ranking.barred.columns.data() + ranking.barred.end(position);
        heap_.clear();
        heap_.reserve(ranking.items.cols);
        bar_ = -std::numeric_limits<double>::infinity();
    }

    // The score to beat.
    double bar() const { return bar_; }

    bool is_barred(std::int32_t item) {
        while (barred_ != barred_end_ && *barred_ < item) ++barred_;
        return barred_ != barred_end_ && *barred_ == item;
    }

    void offer(std::int32_t item, double score) {
        if (!(score > bar_) || is_barred(item)) return;
        if (full()) {
            replace_worst({-score, item});
        } else {
            heap_.emplace_back(-score, item);
            if (full()) std::make_heap(heap_.begin(), heap_.end());
        }
        if (full()) bar_ = -heap_.front().first;
    }

    void finish() {
        std::sort(heap_.begin(), heap_.end());
        heap_.resize(ranking_->items.cols, {0.0, -1});
        for (Index rank = 0; rank < length(heap_); ++rank) {
            ranking_->scores(position_, rank) = -heap_[rank].first;
            ranking_->items(position_, rank) = heap_[rank].second;
        }
    }

  private:
    using Entry = std::pair<double, std::int32_t>;

    bool full() const { return length(heap_) == ranking_->items.cols; }

    void replace_worst(Entry entry) {
        Index hole = 0;
        for (Index child = 1; child < length(heap_); child = 2 * hole + 1) {
            if (child + 1 < length(heap_)) child += heap_[child] < heap_[child + 1];
            if (!(entry < heap_[child])) break;
            heap_[hole] = heap_[child];
            hole = child;
        }
        heap_[hole] = entry;
    }

    const Ranking* ranking_ = nullptr;
    Index position_ = 0;
    const std::int32_t* barred_ = nullptr;
    const std::int32_t* barred_end_ = nullptr;
    std::vector<Entry> heap_;
    double bar_ = 0;
};

// Calls visit(item, value) for the candidates whose value in `row`, which covers all the items, is
// above the shortlist's bar.
template <class Visit>
void for_each_above_bar(const float* row, Span<const std::int32_t> candidates,
                        const Shortlist& shortlist, const Visit& visit) {
    constexpr Index run = 32;
    for (Index first = 0; first < length(candidates); first += run) {
        const auto items = candidates.subspan(first, std::min(run, length(candidates) - first));
        if (Index{items.back()} - items.front() == run - 1) {  // most runs can be skipped at once
            const float* const values = row + items.front();
            const auto bar = static_cast<float>(shortlist.bar());
            int n_above = 0;
            for (Index c = 0; c < run; ++c) n_above += values[c] >= bar;
            if (n_above == 0) continue;
        }
        for (const std::int32_t item : items) {
            if (row[item] > shortlist.bar()) visit(item, row[item]);
        }
    }
}

}  // namespace nar::ratings
