// The posterior of a tile of rows. Rows lie across the vector lanes, so their Q x Q systems are
// solved side by side, and no row's result depends on its neighbours.
#pragma once

#include <memory>
#include <vector>

#include "factors/detection.hpp"
#include "factors/lanes.hpp"
#include "factors/mixture.hpp"

namespace nar::factors {

// Turns NaN into 0, and marks the other cells with 1 in `known`.
inline void split_gaps(double* values, double* known, Index size) {
    for (Index i = 0; i < size; ++i) {
        const bool is_known = values[i] == values[i];
        known[i] = is_known ? 1.0 : 0.0;
        values[i] = is_known ? values[i] : 0.0;
    }
}

// What all rows need of a mixture, for each component and column.
struct Terms {
    explicit Terms(const Mixture& source);

    Mixture mixture;
    std::vector<double> precisions;  // 1 / noise
    std::vector<double> scaled;      // L / noise
    std::vector<double> products;    // L L' / noise, packed, and then log(2 pi noise)
};

class Tile {
  public:
    explicit Tile(const Terms& terms);

    // Takes up to tile_rows rows from `begin`, and finds their densities and responsibilities.
    void load(Rows rows, Index begin, Index end);

    Index size() const { return size_; }
    bool has_one_pattern() const { return one_pattern_; }
    const Lanes& known(Index d) const { return known_[d]; }
    // The columns in which the curve has missed a cell of some row, and the sites of those cells.
    Span<const Index> undetected() const { return undetected_; }
    const Sites& sites() const { return sites_; }
    // Under a curve this lacks the row's `log_detected`, which is the same in every component.
    double log_density(Index row) const { return log_densities_[row]; }
    const double* responsibilities(Index row) const { return &chances_[row * shape_.components]; }

    // With M = I + L' L / noise over the known cells, the factors' posterior under component k has
    // precision M = U diag(p) U'. This is the packed unit triangle U, with 1 / p on its diagonal.
    const Lanes* decomposition(Index k) const { return &triangles_[k * (n_packed_ + 1)]; }
    void factor_means(Index k, Lanes* means) const;
    void factor_covariances(Index k, Lanes* packed_covariances) const;

  private:
    void read(Rows rows, Index begin);
    Lanes project(Index k);
    void sum_products(Index k, Lanes* triangle) const;
    Lanes decompose(Index k);
    Lanes decompose_with_sites(Index k);

    const Terms& terms_;
    Shape shape_;
    Index n_packed_;
    Index size_ = 0;
    bool one_pattern_ = false;
    std::vector<Index> present_;  // the columns that some row observes
    std::vector<Index> undetected_;
    LaneVector known_, values_, residuals_, triangles_, solved_, scratch_;
    Sites sites_;
    LaneVector system_, moments_;  // of the known cells alone, while the sites are fitted
    std::vector<double> chances_;
    Lanes log_densities_;
};

// Scratch space for each thread, made on first use by the thread itself.
template <class Scratch>
class PerThread {
  public:
    PerThread(const Terms& terms, int n_threads) : terms_(terms), slots_(n_threads) {}

    Scratch& operator[](int thread) {
        auto& slot = slots_[thread];
        if (!slot) slot = std::make_unique<Scratch>(terms_);
        return *slot;
    }

  private:
    const Terms& terms_;
    std::vector<std::unique_ptr<Scratch>> slots_;
};

}  // namespace nar::factors
