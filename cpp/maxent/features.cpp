#include "maxent/features.hpp"

#include <cmath>

#include "maxent/tile.hpp"

namespace nar::maxent {

void Sites::check() const {
    require(length(scalings) == values.cols, "each layer needs one scaling");
}

void Sites::check(const Feature& feature) const {
    require(feature.kind >= Kind::linear && feature.kind <= Kind::level, "unknown kind of feature");
    for (const Index layer : {feature.layer, feature.other}) {
        require(layer >= 0 && layer < values.cols, "a feature names a layer that does not exist");
    }
    require(std::isfinite(feature.knot), "a knot is not finite");
}

void score(const Sites& sites, Span<const Term> terms, Span<double> scores, int n_threads) {
    sites.check();
    for (const Term& term : terms) sites.check(term.feature);
    parallel_for(blocks_of_tiles(sites.values.rows, 256), n_threads, [&](Block block, int) {
        Tile tile(sites);
        tile.sweep(block, [&](Index first, Index count) {
            as_array(scores.data() + first, count) = tile.sum(terms).head(count);
        });
    });
}

}  // namespace nar::maxent
