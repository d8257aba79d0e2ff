// The one parallel loop. Results must not depend on the thread count, so work is cut into tasks
// by the size of the data alone, and partial sums are added in task order.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <vector>

#include "core/views.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace nar {

// Calls body(task, thread) once for each task, with thread < n_threads so that it can pick out
// scratch space. A single task or thread runs in place. The first exception is rethrown.
template <class Body>
void parallel_for(Index n_tasks, [[maybe_unused]] int n_threads, const Body& body) {
#ifdef _OPENMP
    const int team = static_cast<int>(std::min<Index>(n_threads, n_tasks));
    if (team > 1) {
        std::atomic<Index> next{0};
        std::atomic_flag failed;
        std::exception_ptr failure;
#pragma omp parallel num_threads(team)
        try {
            const int thread = omp_get_thread_num();
            for (Index task = next++; task < n_tasks; task = next++) body(task, thread);
        } catch (...) {
            next = n_tasks;
            if (!failed.test_and_set()) failure = std::current_exception();
        }
        if (failure) std::rethrow_exception(failure);
        return;
    }
#endif
    for (Index task = 0; task < n_tasks; ++task) body(task, 0);
}

struct Block {
    Index index;
    Index begin;
    Index end;

    Index size() const { return end - begin; }
};

// Consecutive ranges that cover a run of rows.
class Blocks {
  public:
    Blocks() = default;

    static Blocks of_size(Index n_rows, Index block_size) {
        Blocks blocks;
        const Index step = std::max<Index>(block_size, 1);
        for (Index row = 0; row < n_rows; row += step) {
            blocks.edges_.push_back(std::min(row + step, n_rows));
        }
        return blocks;
    }

    // About `work` in each block, where a row costs its cells plus `row_cost`.
    static Blocks of_work(Span<const Index> offsets, Index work, Index row_cost = 1) {
        Blocks blocks;
        const Index n_rows = length(offsets) - 1;
        for (Index row = 1; row <= n_rows; ++row) {
            const Index first = blocks.edges_.back();
            const Index spent = offsets[row] - offsets[first] + (row - first) * row_cost;
            if (spent >= work || row == n_rows) blocks.edges_.push_back(row);
        }
        return blocks;
    }

    Index size() const { return length(edges_) - 1; }
    Block operator[](Index i) const { return {i, edges_[i], edges_[i + 1]}; }

  private:
    std::vector<Index> edges_{0};
};

// Calls body(block, thread) once for each block.
template <class Body>
void parallel_for(const Blocks& blocks, int n_threads, const Body& body) {
    parallel_for(blocks.size(), n_threads,
                 [&](Index task, int thread) { body(blocks[task], thread); });
}

// Calls body(block, thread, partial), which adds to `partial`, an array of zeros as long as
// `total`. The partials are then added to `total` in block order. They are all held at once, so
// use few blocks when `total` is long.
template <class Body>
void parallel_sum(const Blocks& blocks, int n_threads, Span<double> total, const Body& body) {
    constexpr Index cache_line = 8;
    const Index width = length(total);
    const Index stride = width + cache_line;
    std::vector<double> partials(blocks.size() * stride);
    parallel_for(blocks, n_threads, [&](Block block, int thread) {
        body(block, thread, Span<double>(partials.data() + block.index * stride, width));
    });
    parallel_for(Blocks::of_size(width, 16384), n_threads, [&](Block part, int) {
        for (Index block = 0; block < blocks.size(); ++block) {
            for (Index i = part.begin; i < part.end; ++i) total[i] += partials[block * stride + i];
        }
    });
}

// libgomp hangs in a forked child unless its threads are let go before the fork.
void release_threads_before_fork();

bool has_openmp();

}  // namespace nar
