// Sixteen users or items at once, one in each lane of a vector. For kernel sources.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "core/eigen.hpp"
#include "ordinal/normal.hpp"
#include "ordinal/sampler.hpp"

namespace nar::ordinal {

// One register of the build's own width.
namespace simd = Eigen::internal;
using Packet = simd::packet_traits<float>::type;
inline constexpr int packet_size = simd::packet_traits<float>::size;
inline constexpr int batch_size = 16;

// Sixteen floats that stay in registers. GCC copies Eigen's own arrays through memory.
struct Batch {
    static constexpr int n_packets = batch_size / packet_size;
    Packet packets[n_packets];  // NOLINT(*-avoid-c-arrays): a template would drop its alignment

    EIGEN_ALWAYS_INLINE Batch(float value = 0) {  // NOLINT(*-explicit-*): a number fills the lanes
        for (Packet& packet : packets) packet = simd::pset1<Packet>(value);
    }

    // The compiler's own copies would go in halves, through memory.
    EIGEN_ALWAYS_INLINE Batch(const Batch& other) { *this = other; }
    EIGEN_ALWAYS_INLINE Batch& operator=(const Batch& other) {  // NOLINT(*-self-assignment)
        for (int i = 0; i < n_packets; ++i) packets[i] = other.packets[i];
        return *this;
    }

    float* data() { return reinterpret_cast<float*>(packets); }
    const float* data() const { return reinterpret_cast<const float*>(packets); }
    float& operator[](Index lane) { return data()[lane]; }
    float operator[](Index lane) const { return data()[lane]; }

    template <class Function, class... Others>
    EIGEN_ALWAYS_INLINE Batch map(const Function& function, const Others&... others) const {
        Batch result;
        for (int i = 0; i < n_packets; ++i) {
            result.packets[i] = function(packets[i], others.packets[i]...);
        }
        return result;
    }

#define NAR_LANEWISE(name, operation)                                              \
    friend EIGEN_ALWAYS_INLINE Batch name(const Batch& x, const Batch& y) {        \
        return x.map([](Packet a, Packet b) { return simd::operation(a, b); }, y); \
    }
    NAR_LANEWISE(operator+, padd)
    NAR_LANEWISE(operator-, psub)
    NAR_LANEWISE(operator*, pmul)
    NAR_LANEWISE(operator/, pdiv)
    NAR_LANEWISE(min, pmin)
    NAR_LANEWISE(max, pmax)
    NAR_LANEWISE(mask_of_less, pcmp_lt)
    NAR_LANEWISE(masked, pand)
#undef NAR_LANEWISE

    EIGEN_ALWAYS_INLINE void operator+=(const Batch& other) { *this = *this + other; }
    EIGEN_ALWAYS_INLINE void operator-=(const Batch& other) { *this = *this - other; }

    EIGEN_ALWAYS_INLINE Batch sqrt() const {
        return map([](Packet x) { return simd::psqrt(x); });
    }
    Batch exp() const {
        return map([](Packet x) { return simd::pexp(x); });
    }
    Batch log() const {
        return map([](Packet x) { return simd::plog(x); });
    }

    float sum() const { return as_fixed<batch_size>(data()).sum(); }
};
using Batches = AlignedVector<Batch>;

// A sum that stays in one register.
struct Sum {
    Packet value = simd::pset1<Packet>(0);

    EIGEN_ALWAYS_INLINE void add(Packet x, Packet y) { value = simd::pmadd(x, y, value); }
    EIGEN_ALWAYS_INLINE void add(const Batch& x, const Batch& y) {
        for (int i = 0; i < Batch::n_packets; ++i) add(x.packets[i], y.packets[i]);
    }
    EIGEN_ALWAYS_INLINE void add_to(float* total) const {
        simd::pstoreu(total, simd::padd(simd::ploadu<Packet>(total), value));
    }
};

#if defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif
using Square = simd::PacketBlock<Packet, packet_size>;
#if defined(__GNUC__)
#pragma GCC diagnostic pop
#endif

// Calls visit(k, packet) with column k of a packet's worth of rows, from `first_row` on. row_of(i)
// must be readable up to a whole number of packets, and so many columns are visited.
template <class RowOf, class Visit>
EIGEN_ALWAYS_INLINE void for_each_column(Index n_columns, int first_row, const RowOf& row_of,
                                         const Visit& visit) {
    for (Index first = 0; first < n_columns; first += packet_size) {
        Square block;
        for (int i = 0; i < packet_size; ++i) {
            block.packet[i] = simd::ploadu<Packet>(row_of(first_row + i) + first);
        }
        simd::ptranspose(block);
        for (int i = 0; i < packet_size; ++i) visit(first + i, block.packet[i]);
    }
}

// Lanes that have no row repeat the last.
inline void load_rows(Matrix<const float> table, Span<const std::int32_t> rows, Batches& columns) {
    std::array<const float*, batch_size> starts;
    for (Index lane = 0; lane < batch_size; ++lane) {
        starts[lane] = table.row(rows[std::min(lane, length(rows) - 1)]);
    }
    const Index n_whole = table.cols / packet_size * packet_size;
    for (int lane = 0; lane < batch_size; lane += packet_size) {
        for_each_column(
            n_whole, lane, [&](Index i) { return starts[i]; },
            [&](Index k, Packet x) { simd::pstore(columns[k].data() + lane, x); });
    }
    for (Index k = n_whole; k < table.cols; ++k) {
        for (int lane = 0; lane < batch_size; ++lane) columns[k][lane] = starts[lane][k];
    }
}

inline void store_rows(const Batches& columns, Span<const std::int32_t> rows, Matrix<float> table) {
    const Index n_whole = table.cols / packet_size * packet_size;
    for (int k = 0; k < n_whole; k += packet_size) {
        for_each_column(
            batch_size, k, [&](Index i) { return columns[i].data(); },
            [&](Index lane, Packet x) {
                if (lane < length(rows)) simd::pstoreu(table.row(rows[lane]) + k, x);
            });
    }
    for (Index k = n_whole; k < table.cols; ++k) {
        for (Index lane = 0; lane < length(rows); ++lane) table(rows[lane], k) = columns[k][lane];
    }
}

// Up to three cache lines.
template <class T>
void prefetch_start(const T* values, Index count) {
    constexpr Index line = 64 / sizeof(T);
    const Index last = std::max<Index>(count - 1, 0);
    for (Index i = 0; i < 3; ++i) prefetch(values + std::min(i * line, last));
    // It costs nothing, and without it GCC drops a call that only prefetches.
    std::atomic_signal_fence(std::memory_order_seq_cst);
}

// The factors of one side in rows of whole cache lines, and one more number for each row.
struct Table {
    Index width = 0;
    AlignedVector<float> factors;
    AlignedVector<float> extra;

    Table() = default;
    Table(Index n_rows, Index row_width)
        : width(row_width), factors(n_rows * row_width), extra(n_rows) {}
};

// The vectors of a batch, their prior means and their random numbers. It also sums the moments
// that the prior needs, over all the batches that pass through it.
class RowBatch {
  public:
    Batches vectors;  // padded with zeros to the bias and a table's width
    Batches means;
    Batch used;  // 1 in the lanes that hold a row

    RowBatch(const Side& side, Index width)
        : vectors(1 + width),
          means(side.vectors.cols),
          side_(side),
          size_(side.vectors.cols),
          features_(side.features.cols + 1),
          coefficients_(side.prior.coefficients.data,
                        side.prior.coefficients.data + side.prior.coefficients.size()),
          normals_(size_ + spare_normals),
          moments_(features_.size() * size_) {}

    void load(Span<const std::int32_t> rows, Stream& stream) {
        rows_ = rows;
        used = 0;
        std::fill_n(used.data(), rows.size(), 1.0F);
        const Index n_features = side_.features.cols;
        load_rows(side_.vectors, rows, vectors);
        load_rows(side_.features, rows, features_);
        draw_normals(length(normals_) * batch_size, stream, normals_[0].data());
        for (Index k = 0; k < size_; k += 2) {  // two at once, which share their loads
            const Index next = std::min(k + 1, size_ - 1);
            Batch first;
            Batch second;
            for (Index p = 0; p < n_features; ++p) {
                first += coefficients_[p * size_ + k] * features_[p];
                second += coefficients_[p * size_ + next] * features_[p];
            }
            means[k] = first;
            means[next] = second;
        }
    }

    // One for each entry of the vectors, and `spare_normals` more.
    const Batch& normals(Index k) const { return normals_[k]; }

    // Overrelaxation (Adler 1981): the draw lands beyond the conditional mean, across from the old
    // value. That leaves the distribution alone, and successive draws cancel each other's error.
    // `error` is a draw about 0 with the conditional variance.
    EIGEN_ALWAYS_INLINE static Batch overrelaxed(const Batch& old, const Batch& mean,
                                                 const Batch& error, float overshoot) {
        return mean + overshoot * (mean - old) + std::sqrt(1 - overshoot * overshoot) * error;
    }

    // The prior is that of the bias, and of the factors times `factor_scale`.
    void store(const Batch& factor_scale) {
        store_rows(vectors, rows_, side_.vectors);
        const Batch weight = used * factor_scale;
        const Index n_moments = length(features_);
        for (Index k = 0; k < size_; ++k) {
            const Batch x = features_.back() = vectors[k] * (k == 0 ? used : weight);
            Sum* const moments = &moments_[k * n_moments];
            const Batch* const features = features_.data();
            for (Index p = 0; p < n_moments; ++p) moments[p].add(features[p], x);
        }
    }

    // As in `SideMoments`.
    void add_moments_to(double* sums) const {
        const Index n_moments = length(features_);
        for (Index k = 0; k < size_; ++k) {
            for (Index p = 0; p < n_moments; ++p) {
                sums[p * size_ + k] += simd::predux(moments_[k * n_moments + p].value);
            }
        }
    }

    static constexpr Index spare_normals = 2;

  private:
    const Side& side_;
    Index size_;
    Span<const std::int32_t> rows_;
    Batches features_;  // and last a column of the vectors, for its squares
    std::vector<float> coefficients_;
    Batches normals_;
    AlignedVector<Sum> moments_;
};

}  // namespace nar::ordinal
