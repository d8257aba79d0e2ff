#include "ordinal/priors.hpp"

#include <Eigen/Cholesky>
#include <cmath>

#include "core/eigen.hpp"

namespace nar::ordinal {
namespace {

double draw_gamma(GammaPrior prior, double n_terms, double sum_of_squares, Stream& stream) {
    return stream.gamma(prior.shape + n_terms / 2) / (prior.rate + sum_of_squares / 2);
}

// For the columns from `first` to `last`, which share row `kind` of the relevance.
void draw_columns(const SideMoments& given, const Prior& prior, Index kind, Index first, Index last,
                  Stream& stream) {
    const Index n_features = prior.coefficients.rows;
    Eigen::MatrixXd precision =
        Eigen::Map<const Eigen::MatrixXd>(given.gram.data, n_features, n_features);
    for (Index p = 0; p < n_features; ++p)
        precision(p, p) += prior.relevance(kind, given.groups[p]);
    const Eigen::LLT<Eigen::MatrixXd> cholesky(precision);

    std::vector<double> n_terms(prior.relevance.cols);
    std::vector<double> squares(prior.relevance.cols);
    Eigen::VectorXd x(n_features);
    for (Index column = first; column < last; ++column) {
        for (Index p = 0; p < n_features; ++p) x[p] = given.moments(p, column);
        cholesky.matrixL().solveInPlace(x);
        const double unexplained = given.moments(n_features, column) - x.squaredNorm();
        const double lambda =
            draw_gamma(precision_prior, given.n_rows, std::max(unexplained, 0.0), stream);
        prior.precisions[column] = lambda;
        for (double& value : x) value += stream.normal() / std::sqrt(lambda);
        cholesky.matrixU().solveInPlace(x);
        for (Index p = 0; p < n_features; ++p) {
            prior.coefficients(p, column) = x[p];
            n_terms[given.groups[p]] += 1;
            squares[given.groups[p]] += lambda * x[p] * x[p];
        }
    }
    for (Index group = 0; group < prior.relevance.cols; ++group) {
        prior.relevance(kind, group) =
            draw_gamma(relevance_prior, n_terms[group], squares[group], stream);
    }
}

}  // namespace

void draw_side_prior(const SideMoments& given, const Prior& prior, Stream& stream) {
    draw_columns(given, prior, 0, 0, 1, stream);
    draw_columns(given, prior, 1, 1, prior.coefficients.cols, stream);
}

void draw_noise_prior(Index count, double sum, double sum_of_logs, NoisePrior& noise,
                      Stream& stream) {
    const auto n_users = static_cast<double>(count);
    const double shape = noise.shape;
    noise.scale = draw_gamma(noise_scale_prior, 2 * n_users * shape, 2 * shape * sum, stream);

    const auto log_density = [&](double a) {  // of log a
        const double rate = a * noise.scale;
        return n_users * (a * std::log(rate) - std::lgamma(a)) + a * sum_of_logs - rate * sum +
               noise_shape_prior.shape * std::log(a) - noise_shape_prior.rate * a;
    };
    // Steps of every size, down to its standard error, so that it arrives at once from afar.
    for (int step = 0; std::pow(4.0, step - 2) < n_users + 4; ++step) {
        const double proposal = noise.shape * std::exp(stream.normal() * std::ldexp(1.0, -step));
        if (log_density(proposal) - log_density(noise.shape) > -stream.exponential()) {
            noise.shape = proposal;
        }
    }
}

}  // namespace nar::ordinal
