#include "ordinal/priors.hpp"

#include <Eigen/Cholesky>
#include <cmath>
#include <numbers>

#include "core/eigen.hpp"

namespace nar::ordinal {
namespace {

double draw_gamma(GammaPrior prior, double n_terms, double sum_of_squares, Stream& stream) {
    return stream.gamma(prior.shape + n_terms / 2) / (prior.rate + sum_of_squares / 2);
}

// For the columns from `first` to `last`, which share row `kind` of the relevance.
void draw_columns(const Features& features, Span<const double> gram, Span<const double> moments,
                  const Side& side, Index kind, Index first, Index last, Stream& stream) {
    const Index n_features = side.coefficients.rows;
    Eigen::MatrixXd precision =
        Eigen::Map<const Eigen::MatrixXd>(gram.data(), n_features, n_features);
    for (Index p = 0; p < n_features; ++p)
        precision(p, p) += side.relevance(kind, features.groups[p]);
    const Eigen::LLT<Eigen::MatrixXd> cholesky(precision);

    std::vector<double> n_terms(side.relevance.cols);
    std::vector<double> squares(side.relevance.cols);
    Eigen::VectorXd x(n_features);
    for (Index column = first; column < last; ++column) {
        for (Index p = 0; p < n_features; ++p) x[p] = moments[p * side.vectors.cols + column];
        cholesky.matrixL().solveInPlace(x);
        const double unexplained = moments[side.coefficients.size() + column] - x.squaredNorm();
        const double lambda =
            draw_gamma(precision_prior, side.vectors.rows, std::max(unexplained, 0.0), stream);
        side.precisions[column] = lambda;
        for (double& value : x) value += stream.normal() / std::sqrt(lambda);
        cholesky.matrixU().solveInPlace(x);
        for (Index p = 0; p < n_features; ++p) {
            side.coefficients(p, column) = x[p];
            n_terms[features.groups[p]] += 1;
            squares[features.groups[p]] += lambda * x[p] * x[p];
        }
    }
    for (Index group = 0; group < side.relevance.cols; ++group) {
        side.relevance(kind, group) =
            draw_gamma(relevance_prior, n_terms[group], squares[group], stream);
    }
}

double prior_mass_below(double cut) {
    return 0.5 * std::erfc(-cut / (cut_spread * std::numbers::sqrt2));
}

}  // namespace

void add_moments(const Features& features, const Side& side, Index row, Span<double> moments) {
    const Index size = side.vectors.cols;
    const auto vector = as_array(side.vectors.row(row), size);
    for (Index p = 0; p < features.values.cols; ++p) {
        double* products = &moments[p * size];
        const double feature = features.values(row, p);
        for (Index k = 0; k < size; ++k) products[k] += feature * vector[k];
    }
    double* squares = &moments[side.coefficients.size()];
    for (Index k = 0; k < size; ++k) squares[k] += vector[k] * vector[k];
}

void prior_mean(const Features& features, const Side& side, Index row, double* mean) {
    const double* values = features.values.row(row);
    const Index size = side.vectors.cols;
    Index k = 0;
    for (; k + 4 <= size; k += 4) {
        Eigen::Array4d sum = Eigen::Array4d::Zero();
        for (Index p = 0; p < features.values.cols; ++p) {
            sum += values[p] * as_fixed<4>(side.coefficients.row(p) + k);
        }
        as_fixed<4>(mean + k) = sum;
    }
    for (; k < size; ++k) {
        double sum = 0;
        for (Index p = 0; p < features.values.cols; ++p) sum += values[p] * side.coefficients(p, k);
        mean[k] = sum;
    }
}

std::vector<double> gram_matrix(const Features& features) {
    const Index size = features.values.cols;
    std::vector<double> gram(size * size);
    for (Index row = 0; row < features.values.rows; ++row) {
        const double* values = features.values.row(row);
        for (Index p = 0; p < size; ++p) {
            for (Index q = 0; q < size; ++q) gram[p * size + q] += values[p] * values[q];
        }
    }
    return gram;
}

void draw_side_prior(const Features& features, Span<const double> gram, Span<const double> moments,
                     const Side& side, Stream& stream) {
    draw_columns(features, gram, moments, side, 0, 0, 1, stream);
    draw_columns(features, gram, moments, side, 1, 1, side.vectors.cols, stream);
}

void draw_noise_prior(const State& state, Stream& stream) {
    const auto n_users = static_cast<double>(state.tau.size());
    double sum = 0;
    double sum_of_logs = 0;
    for (const double tau : state.tau) {
        sum += tau;
        sum_of_logs += std::log(tau);
    }
    const double shape = state.noise_shape;
    state.noise_scale = draw_gamma(noise_scale_prior, 2 * n_users * shape, 2 * shape * sum, stream);

    const auto log_density = [&](double a) {  // of log a
        const double rate = a * state.noise_scale;
        return n_users * (a * std::log(rate) - std::lgamma(a)) + a * sum_of_logs - rate * sum +
               noise_shape_prior.shape * std::log(a) - noise_shape_prior.rate * a;
    };
    for (int step = 0; step < 4; ++step) {
        const double proposal =
            state.noise_shape * std::exp(stream.normal() * 3 / std::sqrt(n_users + 4));
        if (log_density(proposal) - log_density(state.noise_shape) > -stream.exponential()) {
            state.noise_shape = proposal;
        }
    }
}

double log_cut_prior(Span<const double> cuts, Index j) {
    const double here = prior_mass_below(cuts[j]);
    const double before = j > 0 ? prior_mass_below(cuts[j - 1]) : 0;
    const double after = j + 1 < length(cuts) ? prior_mass_below(cuts[j + 1]) : 1;
    return std::log((here - before) * (after - here)) - 0.5 * std::pow(cuts[j] / cut_spread, 2);
}

}  // namespace nar::ordinal
