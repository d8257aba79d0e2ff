#include "factors/tile.hpp"

#include <cmath>
#include <numbers>
#include <utility>

#include "core/softmax.hpp"
#include "factors/product.hpp"

namespace nar::factors {

Terms::Terms(const Mixture& source) : mixture(source) {
    const auto [n_components, n_columns, n_factors] = source.shape;
    const Index n_cells = n_components * n_columns;
    const Index n_packed = packed(n_factors, 0);
    precisions.resize(n_cells);
    scaled.resize(n_cells * n_factors);
    products.resize(n_cells * (n_packed + 1));
    for (Index cell = 0; cell < n_cells; ++cell) {
        const double* loading = source.loadings + cell * n_factors;
        double* product = &products[cell * (n_packed + 1)];
        precisions[cell] = std::exp(-source.log_noise[cell]);
        for (Index i = 0; i < n_factors; ++i) {
            const double weight = scaled[cell * n_factors + i] = loading[i] * precisions[cell];
            for (Index j = 0; j <= i; ++j) product[packed(i, j)] = weight * loading[j];
        }
        product[n_packed] = std::log(2 * std::numbers::pi) + source.log_noise[cell];
    }
}

Tile::Tile(const Terms& terms)
    : terms_(terms),
      shape_(terms.mixture.shape),
      n_packed_(packed(shape_.factors, 0)),
      known_(shape_.columns),
      values_(shape_.columns),
      residuals_(shape_.columns),
      triangles_(shape_.components * (n_packed_ + 1)),
      solved_(shape_.components * shape_.factors + 1),
      scratch_(shape_.factors),
      sites_(terms.mixture),
      system_(n_packed_ + shape_.factors + 1),
      moments_(n_packed_ + shape_.factors + 1),
      chances_(tile_rows * shape_.components) {}

void Tile::load(Rows rows, Index begin, Index end) {
    size_ = std::min<Index>(tile_rows, end - begin);
    read(rows, begin);
    constexpr double lowest = -1e300;  // also stands in for the NaN of an overflow
    const Index n_components = shape_.components;
    for (Index k = 0; k < n_components; ++k) {
        const Lanes distance = project(k);
        sum_products(k, &triangles_[k * (n_packed_ + 1)]);
        const Lanes rest = undetected_.empty() ? decompose(k) : decompose_with_sites(k);
        const Lanes joint = terms_.mixture.log_weights[k] - 0.5 * (distance + rest);
        for (Index row = 0; row < size_; ++row) {
            chances_[row * n_components + k] = joint[row] > lowest ? joint[row] : lowest;
        }
    }
    for (Index row = 0; row < size_; ++row) {
        double* chances = &chances_[row * n_components];
        log_densities_[row] =
            n_components == 1 ? std::exchange(*chances, 1.0) : softmax(chances, n_components);
    }
}

void Tile::read(Rows rows, Index begin) {
    // Spare lanes repeat the last row.
    for (Index row = 0; row < tile_rows; ++row) {
        const double* cells = rows.row(begin + std::min(row, size_ - 1));
        for (Index d = 0; d < shape_.columns; ++d) values_[d][row] = cells[d];
    }
    present_.clear();
    undetected_.clear();
    one_pattern_ = true;
    for (Index d = 0; d < shape_.columns; ++d) {
        split_gaps(values_[d].data(), known_[d].data(), tile_rows);
        const double count = known_[d].sum();
        if (count > 0) present_.push_back(d);
        if (count < tile_rows && terms_.mixture.curve.covers(d)) undetected_.push_back(d);
        one_pattern_ &= count == 0 || count == tile_rows;
    }
}

// Leaves L' r / noise in solved_, for residuals r, and returns the sum of r^2 / noise.
Lanes Tile::project(Index k) {
    const Index first = k * shape_.columns;
    Lanes distance = Lanes::Zero();
    for (const Index d : present_) {
        residuals_[d] = values_[d] - terms_.mixture.means[first + d] * known_[d];
        distance += terms_.precisions[first + d] * residuals_[d] * residuals_[d];
    }
    Lanes* projection = &solved_[k * shape_.factors];
    Product{terms_.scaled.data() + first * shape_.factors,
            1,
            shape_.factors,
            residuals_[0].data(),
            tile_rows,
            present_}
        .write_to(projection->data(), shape_.factors);
    return distance;
}

// Sums the terms' products over each row's known cells. Rows with one pattern share the sum.
void Tile::sum_products(Index k, Lanes* triangle) const {
    const Index size = n_packed_ + 1;
    const double* products = &terms_.products[k * shape_.columns * size];
    if (one_pattern_) {
        Eigen::ArrayXd sum = Eigen::ArrayXd::Zero(size);
        for (const Index d : present_) sum += as_array(products + d * size, size);
        for (Index p = 0; p < size; ++p) triangle[p].setConstant(sum[p]);
    } else {
        Product{products, 1, size, known_[0].data(), tile_rows, present_}.write_to(triangle->data(),
                                                                                   size);
    }
}

// Decomposes M and turns the projection b into diag(1 / p) U^-1 b. Returns what the determinant
// lemma and Woodbury's identity add to -2 log density: log |2 pi noise| + log |M| - b' M^-1 b.
Lanes Tile::decompose(Index k) {
    Lanes* triangle = &triangles_[k * (n_packed_ + 1)];
    Lanes* solved = &solved_[k * shape_.factors];
    Lanes total = triangle[n_packed_];
    Lanes determinant = Lanes::Ones();
    for (Index i = 0; i < shape_.factors; ++i) {
        Lanes* row = triangle + packed(i, 0);
        Lanes pivot = row[i] + 1;
        Lanes rest = solved[i];
        for (Index j = 0; j < i; ++j) {
            const Lanes* above = triangle + packed(j, 0);
            Lanes entry = row[j];
            for (Index l = 0; l < j; ++l) entry -= scratch_[l] * above[l];
            scratch_[j] = entry;
            row[j] = entry * above[j];
            pivot -= entry * row[j];
            rest -= entry * solved[j];
        }
        pivot = pivot.max(1.0);  // true without rounding, as M - I is positive semi-definite
        row[i] = pivot.inverse();
        solved[i] = rest * row[i];
        total -= rest * solved[i];
        determinant *= pivot;
        if (i % 12 == 11 || i + 1 == shape_.factors) {  // before the product can overflow
            total += determinant.log();
            determinant.setOnes();
        }
    }
    return total;
}

// Fits the sites to the posterior of the known cells, adds them to M and b, and decomposes again.
Lanes Tile::decompose_with_sites(Index k) {
    const Index n_factors = shape_.factors;
    const Index first = k * shape_.columns;
    Lanes* triangle = &triangles_[k * (n_packed_ + 1)];
    Lanes* solved = &solved_[k * n_factors];
    std::copy_n(triangle, n_packed_, system_.data());
    std::copy_n(solved, n_factors, &system_[n_packed_]);
    decompose(k);
    factor_means(k, &moments_[n_packed_]);
    factor_covariances(k, moments_.data());
    const Lanes log_scale =
        sites_.fit(k, undetected_, known_.data(), &moments_[n_packed_], moments_.data());

    std::copy_n(system_.data(), n_packed_, triangle);
    std::copy_n(&system_[n_packed_], n_factors, solved);
    const auto add = [&](const std::vector<double>& terms, Index width, const Lanes* sites) {
        return Product{
            terms.data() + first * width, 1, width, sites->data(), tile_rows, undetected_};
    };
    add(terms_.products, n_packed_ + 1, sites_.shares(k)).add_to(triangle->data(), n_packed_);
    add(terms_.scaled, n_factors, sites_.pulls(k)).add_to(solved->data(), n_factors);
    return decompose(k) - 2 * log_scale;
}

void Tile::factor_means(Index k, Lanes* means) const {
    const Lanes* triangle = decomposition(k);
    for (Index j = shape_.factors - 1; j >= 0; --j) {
        Lanes mean = solved_[k * shape_.factors + j];
        for (Index i = j + 1; i < shape_.factors; ++i) mean -= triangle[packed(i, j)] * means[i];
        means[j] = mean;
    }
}

// M^-1 by Takahashi's recurrence, from the last column to the first.
void Tile::factor_covariances(Index k, Lanes* packed_covariances) const {
    const Lanes* triangle = decomposition(k);
    for (Index j = shape_.factors - 1; j >= 0; --j) {
        Lanes diagonal = triangle[packed(j, j)];
        for (Index i = j + 1; i < shape_.factors; ++i) {
            Lanes entry = -packed_covariances[packed(i, j + 1)] * triangle[packed(j + 1, j)];
            for (Index l = j + 2; l < shape_.factors; ++l) {
                entry -= packed_covariances[symmetric(i, l)] * triangle[packed(l, j)];
            }
            packed_covariances[packed(i, j)] = entry;
            diagonal -= entry * triangle[packed(i, j)];
        }
        packed_covariances[packed(j, j)] = diagonal;
    }
}

}  // namespace nar::factors
