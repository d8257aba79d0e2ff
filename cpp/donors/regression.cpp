#include "donors/regression.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "core/eigen.hpp"

namespace nar::donors {
namespace {

using Eigen::MatrixXd;
using Eigen::MatrixXf;

// Ridge penalties, in rows. They only make the slopes unique.
constexpr double linear_ridge = 0.1;
constexpr double product_ridge = 2.0;
constexpr Index most_factors = 30;
constexpr Index most_tested_outputs = 3;
constexpr double tail_share = 0.05;
constexpr Index quantile_rows = 400;
constexpr Index block_rows = 256;  // single-precision sums run over no more than these

void gather(const float* feature, Positions rows, float* cells) {
    for (Index i = 0; i < length(rows); ++i) cells[i] = feature[rows[i]];
}

void check(Features features, Positions chosen, Positions rows) {
    require_within(chosen, 0, features.rows, "a feature is out of range");
    require_within(rows, 0, features.cols, "a row is out of range");
}

// Rows x features, centred.
MatrixXf centred(Features features, Positions chosen, Positions rows) {
    MatrixXf cells(length(rows), length(chosen));
    for (Index j = 0; j < cells.cols(); ++j) {
        gather(features.row(chosen[j]), rows, cells.col(j).data());
        cells.col(j).array() -= cells.col(j).mean();
    }
    return cells;
}

std::vector<std::int32_t> by_correlation(Features features, Positions candidates, Positions rows,
                                         const MatrixXf& targets, Index n_forced) {
    const Eigen::ArrayXf lengths = targets.colwise().norm().array().transpose() + 1e-6F;
    std::vector<std::pair<float, std::int32_t>> scored;
    for (Index j = 0; j < length(candidates); ++j) {
        const Eigen::VectorXf cells = centred(features, candidates.subspan(j, 1), rows);
        if (!(cells.maxCoeff() > cells.minCoeff())) continue;
        const float product = ((targets.transpose() * cells).array().abs() / lengths).maxCoeff();
        const float correlation = std::isfinite(product) ? product / (cells.norm() + 1e-6F) : 0;
        scored.emplace_back(j < n_forced ? -2.0F : -correlation, candidates[j]);
    }
    std::ranges::stable_sort(scored, {}, &std::pair<float, std::int32_t>::first);
    std::vector<std::int32_t> ranked(scored.size());
    std::ranges::transform(scored, ranked.begin(), [](auto pair) { return pair.second; });
    return ranked;
}

struct Product {
    Index first, second;
    double evidence = 0;
    double heredity = 0;
};

// The products that say something new. The square of an indicator does not, nor does the product of
// two that exclude each other.
std::vector<Product> possible_products(const MatrixXf& factors) {
    MatrixXf ones(factors.rows(), factors.cols());
    std::vector<bool> is_indicator;
    for (Index j = 0; j < factors.cols(); ++j) {
        const auto cells = factors.col(j).array();
        ones.col(j) = (cells == cells.maxCoeff()).cast<float>();
        is_indicator.push_back(((cells == cells.minCoeff()) || ones.col(j).array() > 0).all());
    }
    std::vector<Product> products;
    for (Index a = 0; a < factors.cols(); ++a) {
        for (Index b = 0; b <= a; ++b) {
            const bool are_indicators = is_indicator[a] && is_indicator[b];
            if (!are_indicators || (a != b && ones.col(a).dot(ones.col(b)) > 0)) {
                products.push_back({a, b});
            }
        }
    }
    return products;
}

// The evidence for a b is (sum e a b)^2 / sum (e a b)^2 over the linear fit's residuals e: a score
// statistic that allows for unequal variances. Its heredity is the product of its factors' effects,
// since large main effects interact most. An effect is a standardised slope plus a correlation, as
// either alone can hide one. Each is the largest over the outputs.
void assess(std::vector<Product>& products, const MatrixXf& linear, const std::vector<Index>& main,
            const MatrixXf& targets) {
    const auto tested = targets.leftCols(std::min(targets.cols(), most_tested_outputs));
    const MatrixXd sums = (linear.transpose() * tested).cast<double>();
    MatrixXd gram = (linear.transpose() * linear).cast<double>();
    const Eigen::ArrayXd lengths = gram.diagonal().array().sqrt() + 1e-6;
    gram.diagonal().array() = gram.diagonal().array() * (1 + 1e-5) + linear_ridge;
    const MatrixXd slopes = gram.ldlt().solve(sums);
    const MatrixXf factors = linear(Eigen::indexing::all, main);
    const MatrixXf squares = factors.cwiseAbs2();
    for (Index k = 0; k < tested.cols(); ++k) {
        const Eigen::ArrayXd effects =
            (slopes.col(k).array().abs() * lengths + sums.col(k).array().abs() / lengths) /
            (tested.col(k).norm() + 1e-6);
        const Eigen::VectorXf errors = tested.col(k) - linear * slopes.col(k).cast<float>();
        const MatrixXf scaled = errors.asDiagonal() * factors;
        const MatrixXf scores = scaled.transpose() * factors;
        const MatrixXf variances = scaled.cwiseAbs2().transpose() * squares;
        for (auto& [a, b, evidence, heredity] : products) {
            evidence = std::fmax(evidence, std::pow(scores(a, b), 2) / (variances(a, b) + 1e-9));
            heredity = std::fmax(heredity, effects[main[a]] * effects[main[b]]);
        }
    }
}

}  // namespace

Terms select_terms(Features features, Positions candidates, Span<const std::uint8_t> is_main,
                   Positions rows, Matrix<const double> targets, const Budget& budget) {
    check(features, candidates, rows);
    require(targets.size() > 0, "a regression needs rows and targets");
    require(budget.n_linear >= 0 && budget.n_products >= 0, "a budget is negative");
    MatrixXf outputs = as_matrix(targets).transpose().cast<float>();
    outputs.rowwise() -= outputs.colwise().mean().eval();
    Terms terms{by_correlation(features, candidates, rows, outputs, budget.n_forced), {}};

    const auto linear =
        Positions(terms.ranked).first(std::min(budget.n_linear, length(terms.ranked)));
    std::vector<Index> main;
    for (Index j = 0; j < length(linear) && length(main) < most_factors; ++j) {
        if (is_main[linear[j]] != 0) main.push_back(j);
    }
    const MatrixXf cells = centred(features, linear, rows);
    auto products = possible_products(cells(Eigen::indexing::all, main));
    if (length(products) > budget.n_products) {
        assess(products, cells, main, outputs);
        const double noise = 2 * std::log(length(products)) + 2;  // above its largest, as a rule
        Index n_clear = 0;
        for (auto& product : products) {
            product.evidence = product.evidence >= noise ? product.evidence : 0;
            n_clear += product.evidence > 0 ? 1 : 0;
        }
        std::ranges::stable_sort(products, std::greater{}, [](const Product& product) {
            return std::pair(product.evidence, product.heredity);
        });
        products.resize(std::clamp(n_clear, budget.n_products, 2 * budget.n_products + 1));
    }
    for (const auto& product : products) {
        terms.pairs.push_back(linear[main[product.first]]);
        terms.pairs.push_back(linear[main[product.second]]);
    }
    return terms;
}

Regression::Regression(Features features, Positions linear, Positions pairs, Positions rows,
                       Matrix<const double> targets, Span<const double> weights, Positions groups)
    : n_features_(features.rows), n_outputs_(targets.rows), linear_(linear.begin(), linear.end()) {
    check(features, linear, rows);
    require(targets.size() > 0, "a regression needs rows and targets");
    require_within(groups, 0, features.cols, "a group is out of range");
    set_factors(features, pairs, rows);
    const Index n_rows = length(rows);
    const Index width = n_terms() + n_outputs_;
    const auto means = group_means(features, rows, targets, weights, groups);
    const double mean_weight = as_array(weights).mean();

    // The terms and the targets share one matrix of cross products.
    MatrixXd gram = MatrixXd::Zero(width, width);
    MatrixXf part(width, width);
    std::vector<float> block(block_rows * width);
    for (Index first = 0; first < n_rows; first += block_rows) {
        const Index size = std::min(block_rows, n_rows - first);
        write_terms(features, rows.subspan(first, size), block);
        auto cells = Eigen::Map<MatrixXf>(block.data(), block_rows, width).topRows(size);
        cells.rightCols(n_outputs_) =
            as_matrix(targets).middleCols(first, size).transpose().cast<float>();
        for (Index i = 0; i < size && !groups.empty(); ++i) {
            cells.row(i).tail(width - 1).array() -=
                as_array(&means[groups[first + i] * width + 1], width - 1).transpose();
        }
        const Eigen::ArrayXf roots =
            (as_array(weights.subspan(first, size)) / mean_weight).sqrt().cast<float>();
        cells.array().colwise() *= roots;
        part.setZero();
        part.selfadjointView<Eigen::Lower>().rankUpdate(cells.transpose());
        gram += part.cast<double>();
    }
    for (Index j = 1; j < n_terms(); ++j) {
        gram(j, j) += 1e-7 * gram(j, j) + (j <= length(linear_) ? linear_ridge : product_ridge);
    }
    gram_.resize(n_terms() * n_terms());
    Eigen::Map<MatrixXd>(gram_.data(), n_terms(), n_terms()) =
        gram.topLeftCorner(n_terms(), n_terms());
    slopes_.resize(n_outputs_ * n_terms());
    Eigen::Map<MatrixXd>(slopes_.data(), n_terms(), n_outputs_) =
        gram.topLeftCorner(n_terms(), n_terms())
            .ldlt()
            .solve(gram.bottomLeftCorner(n_outputs_, n_terms()).transpose());
}

void Regression::set_factors(Features features, Positions pairs, Positions rows) {
    require(pairs.size() % 2 == 0, "a product needs two features");
    for (const auto feature : pairs) {
        const Index place = std::ranges::find(linear_, feature) - linear_.begin();
        require(place < length(linear_), "a product's features must be linear terms too");
        pairs_.push_back(static_cast<std::int32_t>(place));
    }
    const Index n_factors = pairs_.empty() ? 0 : *std::ranges::max_element(pairs_) + 1;
    const Index step = (length(rows) + quantile_rows - 1) / quantile_rows;
    std::vector<float> cells((length(rows) + step - 1) / step);
    const auto edge = static_cast<Index>(tail_share * length(cells));
    for (Index j = 0; j < n_factors; ++j) {
        for (Index i = 0; i < length(cells); ++i) cells[i] = features(linear_[j], rows[i * step]);
        require(as_array(Span<const float>(cells)).allFinite(), "features must be finite");
        std::ranges::nth_element(cells, cells.begin() + edge);
        low_.push_back(cells[edge]);
        std::ranges::nth_element(cells, cells.end() - 1 - edge);
        high_.push_back(*(cells.end() - 1 - edge));
    }
}

// A parabola would carry the noise of the last few donors far into the rows beyond them. So a b
// loses the product of the amounts by which a and b lie outside the bulk of the fitted rows.
void Regression::write_terms(Features features, Positions rows, std::vector<float>& block) const {
    const Index size = length(rows);
    const auto term = [&](Index j) { return as_array(&block[j * block_rows], size); };
    const auto beyond = [&](Index j) {
        return term(1 + j) - term(1 + j).max(low_[j]).min(high_[j]);
    };
    term(0) = 1;
    for (Index j = 0; j < length(linear_); ++j) {
        gather(features.row(linear_[j]), rows, term(1 + j).data());
    }
    for (Index k = 0; k < length(pairs_) / 2; ++k) {
        const Index a = pairs_[2 * k];
        const Index b = pairs_[2 * k + 1];
        term(1 + length(linear_) + k) = term(1 + a) * term(1 + b) - beyond(a) * beyond(b);
    }
}

// Groups x (terms, then targets).
std::vector<float> Regression::group_means(Features features, Positions rows,
                                           Matrix<const double> targets, Span<const double> weights,
                                           Positions groups) const {
    if (groups.empty()) return {};
    const Index width = n_terms() + n_outputs_;
    RowMajorMatrix<double> sums =
        RowMajorMatrix<double>::Zero(*std::ranges::max_element(groups) + 1, width);
    std::vector<float> block(block_rows * n_terms());
    for (Index first = 0; first < length(rows); first += block_rows) {
        const Index size = std::min(block_rows, length(rows) - first);
        write_terms(features, rows.subspan(first, size), block);
        for (Index i = 0; i < size; ++i) {
            auto sum = sums.row(groups[first + i]);
            const double weight = weights[first + i];
            for (Index j = 0; j < n_terms(); ++j) sum[j] += weight * block[j * block_rows + i];
            sum.tail(n_outputs_) += weight * as_matrix(targets).col(first + i).transpose();
        }
    }
    std::vector<float> means(sums.size());
    as_matrix(Matrix<float>{means.data(), sums.rows(), width}) =
        (sums.array().colwise() / sums.col(0).array().max(1e-300)).cast<float>();
    return means;
}

void Regression::predict(Features features, Positions rows, Matrix<double> predictions) const {
    require(features.rows == n_features_, "the features are not those of the fit");
    check(features, linear_, rows);
    std::vector<float> block(block_rows * n_terms());
    Eigen::Array<float, block_rows, 1> sums;
    for (Index first = 0; first < length(rows); first += block_rows) {
        const Index size = std::min(block_rows, length(rows) - first);
        write_terms(features, rows.subspan(first, size), block);
        for (Index k = 0; k < n_outputs_; ++k) {
            sums.setZero();  // whole blocks, so that a row's rounding does not depend on its place
            for (Index j = 0; j < n_terms(); ++j) {
                sums += static_cast<float>(slopes_[k * n_terms() + j]) *
                        as_fixed<block_rows>(&block[j * block_rows]);
            }
            as_array(predictions.row(k) + first, size) = sums.head(size).cast<double>();
        }
    }
}

void Regression::leverages(Features features, Positions rows, Span<double> result) const {
    require(features.rows == n_features_, "the features are not those of the fit");
    check(features, linear_, rows);
    const auto solver = Eigen::Map<const MatrixXd>(gram_.data(), n_terms(), n_terms()).ldlt();
    std::vector<float> block(block_rows * n_terms());
    for (Index i = 0; i < length(rows); ++i) {
        write_terms(features, rows.subspan(i, 1), block);
        const Eigen::VectorXd terms =
            Eigen::Map<MatrixXf>(block.data(), block_rows, n_terms()).row(0).cast<double>();
        result[i] = terms.dot(solver.solve(terms));
    }
}

}  // namespace nar::donors
