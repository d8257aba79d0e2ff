// The items' half of a sweep. An item's ratings come down to sums of products, which add up over
// bands of users and over workers, and its vector is drawn whole from them. For kernel sources.
#pragma once

#include <array>
#include <cstring>
#include <utility>

#include "core/parallel.hpp"
#include "ordinal/batch.hpp"

namespace nar::ordinal {

// Consecutive items. A cell's column is its user's row in `users`.
struct ItemRows {
    const SparseRows& cells;
    Block block;
    const Table& users;
    Span<const std::uint32_t> places;  // of each cell among `targets`
    const float* targets;
};

// Scratch space for one thread. It takes the cells in pieces that stay in the first-level cache.
class ItemSums {
  public:
    explicit ItemSums(SumsLayout layout) : layout_(layout) {}

    // `sums` starts with the first item's row.
    void add(const ItemRows& rows, float* sums) {
        const Index* const offsets = &rows.cells.offsets[rows.block.begin];
        const Index end = offsets[rows.block.size()];
        for (Index row = 0, first = offsets[0]; first < end; first += piece) {
            while (offsets[row + 1] <= first) ++row;
            const Index count = std::min(piece, end - first);
            gather(rows, first, count);
            // The next piece's reads go to memory while this one's products are taken.
            const Index next = first + (first + 2 * count <= rows.cells.n_cells() ? count : 0);
            const auto fetch = [targets = rows.targets, places = &rows.places[next],
                                factors = rows.users.factors.data(), width = layout_.width,
                                raters = &rows.cells.columns[next]](Index i) {
                prefetch(targets + places[i]);
                prefetch(factors + raters[i] * width);
            };
            for (Index y = 0; y < layout_.n_strips; ++y) {
                repeat(y, count);
                for (Index owner = row, from = 0; from < count; ++owner) {
                    const Index to = std::min(offsets[owner + 1] - first, count);
                    if (to > from) add_run(y, from, to, sums + owner * layout_.size(), fetch);
                    from = to;
                }
            }
        }
    }

  private:
    static constexpr Index piece = 128;
    static constexpr int strip = SumsLayout::strip;

    void gather(const ItemRows& rows, Index first, Index count) {
        const std::int32_t* const raters = &rows.cells.columns[first];
        const std::uint32_t* const places = &rows.places[first];
        const float* const factors = rows.users.factors.data();
        const float* const root_tau = rows.users.extra.data();
        const float* const targets = rows.targets;
        const Index width = layout_.width;
        read_ahead(rows.cells.columns, first);
        read_ahead(rows.places, first);
        for (Index i = 0; i < count; ++i) {
            partners_[i] = factors + raters[i] * width;
            units_[i] = root_tau[raters[i]];
            targets_[i] = targets[places[i]];
        }
    }

    // The CPU's own prefetching loses track of a stream that is read in short bursts.
    template <class T>
    static void read_ahead(Span<const T> stream, Index first) {
        if (first + 4 * piece > length(stream)) return;
        for (Index i = 0; i < piece; i += 32) prefetch_start(&stream[first + 3 * piece + i], 32);
    }

    // Strip y with itself and with those before it, over one item's share of the piece.
    template <class Fetch>
    void add_run(Index y, Index from, Index to, float* sums, const Fetch& fetch) const {
        const Index n_left = layout_.n_factors - y * strip;
        const Index n_lanes = n_left > strip / 2 ? strip : n_left;
        if (y == 0) {
            const auto units = as_array(&units_[from], to - from);
            sums[layout_.unit_unit()] += units.square().sum();
            sums[layout_.unit_target()] += (units * as_array(&targets_[from], to - from)).sum();
        }
        add_own(y, 0, from, to, sums, fetch);
        for (Index lane = packet_size; lane < n_lanes; lane += packet_size) {
            add_own(y, lane, from, to, sums, [](Index) {});
        }
        for (Index x = 0; x < y; ++x) {
            for (Index lane = 0; lane < strip; lane += packet_size) {
                add_other<0>(x, y, lane, from, to, sums);
                add_other<strip / 2>(x, y, lane, from, to, sums);
            }
        }
    }

    // AVX-512 turns a strip within its register. Others read it from two copies, end to end.
#if defined(EIGEN_VECTORIZE_AVX512)
    void repeat(Index, Index) {}

    template <int Turn>
    EIGEN_ALWAYS_INLINE Packet turned(Index i, Index y, Index) const {
        const __m512i whole = _mm512_loadu_si512(partners_[i] + y * strip);
        return _mm512_castsi512_ps(_mm512_maskz_alignr_epi32(0xFFFF, whole, whole, Turn));
    }
#else
    void repeat(Index y, Index count) {
        for (Index i = 0; i < count; ++i) {
            const Eigen::Array<float, strip, 1> whole = as_fixed<strip>(partners_[i] + y * strip);
            as_fixed<strip>(&twice_[2 * i * strip]) = whole;
            as_fixed<strip>(&twice_[(2 * i + 1) * strip]) = whole;
        }
    }

    template <int Turn>
    EIGEN_ALWAYS_INLINE Packet turned(Index i, Index, Index lane) const {
        return simd::ploadu<Packet>(&twice_[2 * i * strip + lane + Turn]);
    }

    alignas(64) std::array<float, 2 * piece * strip> twice_{};
#endif

    // A strip with itself, with the units and with the targets. Five turns give nine diagonals.
    template <class Fetch>
    void add_own(Index y, Index lane, Index from, Index to, float* sums, Fetch fetch) const {
        std::array<Sum, SumsLayout::own_diagonals> diagonals;
        Sum with_unit;
        Sum with_target;
        for (Index i = from; i < to; ++i) {
            const Packet x = turned<0>(i, y, lane);
            const Packet back_one = turned<strip - 1>(i, y, lane);
            const Packet back_two = turned<strip - 2>(i, y, lane);
            const auto add_three = [&](int k, Packet ahead) {
                diagonals[k].add(x, ahead);
                diagonals[k + 1].add(back_one, ahead);
                diagonals[k + 2].add(back_two, ahead);
            };
            add_three(0, x);
            add_three(3, turned<3>(i, y, lane));
            add_three(6, turned<6>(i, y, lane));
            with_unit.add(simd::pset1<Packet>(units_[i]), x);
            with_target.add(simd::pset1<Packet>(targets_[i]), x);
            fetch(i);
        }
        const SumsLayout layout = layout_;
        float* const block = sums + SumsLayout::block(y, y) + lane;
        for (Index k = 0; k < length(diagonals); ++k) diagonals[k].add_to(block + k * strip);
        with_unit.add_to(sums + layout.unit_factor(y * strip + lane));
        with_target.add_to(sums + layout.target_factor(y * strip + lane));
    }

    // Half of the diagonals of two strips.
    template <int First>
    void add_other(Index x, Index y, Index lane, Index from, Index to, float* sums) const {
        constexpr int count = strip / 2;
        std::array<Sum, count> diagonals;
        for (Index i = from; i < to; ++i) {
            const Packet left = simd::ploadu<Packet>(partners_[i] + x * strip + lane);
            [&]<int... K>(std::integer_sequence<int, K...>) {
                (diagonals[K].add(left, turned<First + K>(i, y, lane)), ...);
            }(std::make_integer_sequence<int, count>());
        }
        float* const block = sums + SumsLayout::block(x, y) + Index{First} * strip + lane;
        for (Index k = 0; k < count; ++k) diagonals[k].add_to(block + k * strip);
    }

    alignas(64) std::array<float, piece> units_{}, targets_{};
    std::array<const float*, piece> partners_{};
    SumsLayout layout_;
};

// Draws a batch of items from their sums.
class ItemDraw {
  public:
    explicit ItemDraw(SumsLayout layout)
        : layout_(layout),
          size_(layout.n_factors + 1),
          system_(entry(size_, size_) + 1),
          entries_(layout.size(), length(system_) - 1),
          errors_(size_),
          inverse_diagonal_(size_) {
        entries_[layout.unit_unit()] = entry(0, 0);
        entries_[layout.unit_target()] = entry(size_, 0);
        for (Index i = 0; i < layout.n_factors; ++i) {
            entries_[layout.unit_factor(i)] = entry(i + 1, 0);
            entries_[layout.target_factor(i)] = entry(size_, i + 1);
            for (Index j = 0; j <= i; ++j)
                entries_[SumsLayout::factors(j, i)] = entry(i + 1, j + 1);
        }
    }

    void draw(const float* sums, Index n_items, RowBatch& rows, const Prior& prior,
              float overshoot) {
        const Index width = layout_.size();
        for (int lane = 0; lane < batch_size; lane += packet_size) {
            for_each_column(
                width, lane, [&](Index item) { return sums + std::min(item, n_items - 1) * width; },
                [&](Index k, Packet x) { simd::pstore(system_[entries_[k]].data() + lane, x); });
        }
        Batch* const means = row(size_);
        for (Index k = 0; k < size_; ++k) {
            const auto precision = static_cast<float>(prior.precisions[k]);
            row(k)[k] += precision;
            means[k] += precision * rows.means[k];
            eliminate(k, precision);
        }
        // With L L' the precision and L y the right-hand side, solve L' mean = y, L' error = noise.
        for (Index k = size_ - 1; k >= 0; --k) {
            Batch mean = means[k];
            Batch error = rows.normals(k);
            for (Index i = size_ - 1; i > k; --i) {
                mean -= row(i)[k] * means[i];
                error -= row(i)[k] * errors_[i];
            }
            means[k] = mean * inverse_diagonal_[k];
            errors_[k] = error * inverse_diagonal_[k];
            rows.vectors[k] =
                RowBatch::overrelaxed(rows.vectors[k], means[k], errors_[k], overshoot);
        }
    }

  private:
    // The lower triangle of the precision, with the bias first, and then the right-hand side as
    // one more row. Its last entry takes the sums that are not needed.
    static Index entry(Index i, Index j) { return i * (i + 1) / 2 + j; }
    Batch* row(Index i) { return &system_[entry(i, 0)]; }

    // Column k of the Cholesky factor. In exact arithmetic no pivot is below its prior precision,
    // and one that is lost in the rounding of its diagonal would blow the draw up.
    void eliminate(Index k, float prior_precision) {
        const Batch* const pivots = row(k);
        Batch pivot = pivots[k];
        for (Index j = 0; j < k; ++j) pivot -= pivots[j] * pivots[j];
        const Batch inverse = 1 / max(pivot, max(1e-5F * pivots[k], prior_precision)).sqrt();
        inverse_diagonal_[k] = inverse;
        for (Index i = k + 1; i <= size_; i += 2) {  // two at once, which share their loads
            Batch* const upper = row(i);
            Batch* const lower = row(std::min(i + 1, size_));
            Batch upper_rest = upper[k];
            Batch lower_rest = lower[k];
            for (Index j = 0; j < k; ++j) {
                upper_rest -= upper[j] * pivots[j];
                lower_rest -= lower[j] * pivots[j];
            }
            upper[k] = upper_rest * inverse;
            lower[k] = lower_rest * inverse;
        }
    }

    SumsLayout layout_;
    Index size_;
    Batches system_;
    std::vector<Index> entries_;  // where each of a row's sums goes in the system
    Batches errors_;
    Batches inverse_diagonal_;
};

}  // namespace nar::ordinal
