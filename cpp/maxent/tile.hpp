// A few sites at a time, laid out by layer so that features vectorise. For kernel sources only.
#pragma once

#include <algorithm>
#include <vector>

#include "core/eigen.hpp"
#include "core/parallel.hpp"
#include "maxent/features.hpp"

namespace nar::maxent {

// Every lane is always computed, so a site's result does not depend on its place in the tile.
class Tile {
  public:
    static constexpr int size = 64;
    using Column = Eigen::Array<double, size, 1>;

    explicit Tile(const Sites& sites)
        : sites_(sites), values_(sites.values.cols, Column::Zero()), known_(values_) {}

    // Loads the sites row_of(0), ..., row_of(count - 1). Spare lanes hold finite leftovers.
    template <class RowOf>
    void load(Index count, const RowOf& row_of) {
        for (Index i = 0; i < count; ++i) {
            const double* row = sites_.values.row(row_of(i));
            for (Index layer = 0; layer < length(values_); ++layer) values_[layer][i] = row[layer];
        }
        for (Index layer = 0; layer < length(values_); ++layer) {
            const Scaling scaling = sites_.scalings[layer];
            Column& x = values_[layer];
            Column& known = known_[layer];
            for (int i = 0; i < size; ++i) known[i] = x[i] == x[i] ? 1.0 : 0.0;
            for (int i = 0; i < size; ++i) x[i] = x[i] == x[i] ? x[i] : scaling.centre;
            x = (x.max(scaling.low).min(scaling.high) - scaling.centre) * scaling.gain;
            x.tail(size - count).setZero();
        }
    }

    // Loads the block's sites a tile at a time, and calls body(first, count) after each.
    template <class Body>
    void sweep(Block block, const Body& body) {
        for (Index first = block.begin; first < block.end; first += size) {
            const Index count = std::min<Index>(size, block.end - first);
            load(count, [first](Index i) { return first + i; });
            body(first, count);
        }
    }

    // Calls use(value, known) with expressions for the feature and for its 0/1 indicator.
    template <class Use>
    void with(const Feature& feature, const Use& use) const {
        const Column& x = values_[feature.layer];
        const Column& known = known_[feature.layer];
        const double knot = feature.knot;
        switch (feature.kind) {
            case Kind::linear:
                return use(x, known);
            case Kind::quadratic:
                return use(x.square(), known);
            case Kind::product:
                return use(x * values_[feature.other], known * known_[feature.other]);
            case Kind::hinge:
                return use((x - knot).max(0.0), known);
            case Kind::reverse_hinge:
                return use((knot - x).max(0.0), known);
            case Kind::threshold:
                return use(above(x, knot), known);
            case Kind::level:
                return use(above(x, knot - 1) - above(x, knot), known);
        }
    }

    Column sum(Span<const Term> terms) const {
        Column total = Column::Zero();
        for (const Term& term : terms) {
            with(term.feature, [&](const auto& value, const auto& known) {
                total += known * (term.slope * value + term.offset);
            });
        }
        return total;
    }

    // `count` values, then zeros.
    static Column column(const double* values, Index count) {
        Column result = Column::Zero();
        std::copy_n(values, count, result.data());
        return result;
    }

  private:
    static Column above(const Column& x, double knot) {
        Column result;
        for (int i = 0; i < size; ++i) result[i] = x[i] > knot ? 1.0 : 0.0;
        return result;
    }

    const Sites& sites_;
    std::vector<Column> values_;
    std::vector<Column> known_;
};

// Whole tiles, in at most `most` blocks that are each worth a thread's while.
inline Blocks blocks_of_tiles(Index n_sites, Index most) {
    const Index tiles = std::max<Index>(8, n_sites / (most * Tile::size) + 1);
    return Blocks::of_size(n_sites, tiles * Tile::size);
}

}  // namespace nar::maxent
