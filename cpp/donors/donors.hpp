// Donors within trees: rows with a known cell donate it to like rows that lack it.
//
// A donor is only like its recipient, and the rows beyond the last donors are all on one side of
// them. Uncorrected, that would flatten every slope. So a number on a scale moves by the difference
// of the two predictions, and levels and point masses are picked with odds that allow for it.
// The twin is tests/reference/donors.py.
#pragma once

#include <cstdint>
#include <vector>

#include "core/views.hpp"
#include "donors/regression.hpp"
#include "donors/tree.hpp"

namespace nar::donors {

// The donors' cells, as positions among their distinct values in ascending order.
struct Pool {
    Positions cells;
    Span<const double> scores;         // of each value: on the scale of the prediction, or a rank
    Span<const std::uint8_t> is_mass;  // whether it is a level or a point mass, and never moves
    Positions outcomes;                // of each value: a row of `codes`
    Matrix<const double> codes;        // what the last predictions predict; there may be none
    bool has_scale;                    // the first prediction is of the scores
};

// `features` and `predictions` (outputs x rows) of some `rows`.
struct Evidence {
    Features features;
    Positions rows;
    Matrix<const double> predictions;
};

class Donors {
  public:
    // The tree splits on the `splitters` among the features, and on the predictions. The donors at
    // the positions `sample` shape it, and all donate from it.
    Donors(const Evidence& donors, Positions splitters, Positions sample, const Pool& pool,
           Span<const double> weights);

    // For each of the `heights` above its leaf, a value for each recipient: its position in
    // `cells`, and in `scores` NaN unless it lies beyond all the values. Each takes two uniforms.
    void draw(const Evidence& recipients, Positions heights, Matrix<const double> uniforms,
              Matrix<std::int32_t> cells, Matrix<double> scores) const;

  private:
    struct Run {  // the donors of one leaf that have one outcome, as positions in order_
        std::int32_t outcome, begin, end;
    };

    Targets targets_of(const Pool& pool, Positions sample) const;
    void check(const Evidence& evidence) const;
    float column(const Evidence& evidence, Index j, Index i) const;
    std::int32_t leaf_of(const Evidence& evidence, Index i) const;
    void arrange(const Evidence& donors, const Pool& pool, Span<const double> weights);
    void set_odds(const Evidence& donors, const Pool& pool);
    void weigh_runs(const Evidence& recipients, Index i, Index leaf,
                    std::vector<double>& totals) const;
    Index pick(Index begin, Index end, double uniform) const;
    std::int32_t moved(std::int32_t own, double score, double uniform) const;

    Index n_features_, n_predictions_, n_codes_;
    std::vector<std::int32_t> splitters_, cells_;
    std::vector<double> scores_, codes_, ends_;  // ends_[v + 1] donors have a value up to v
    std::vector<std::uint8_t> is_mass_;
    std::vector<double> predicted_;    // each donor's score; empty without a scale
    double lowest_ = 0, highest_ = 0;  // predictions outside these are beyond the donors
    std::vector<Node> nodes_;
    std::vector<std::int32_t> order_, first_donor_, end_donor_, first_run_;
    std::vector<Run> runs_;
    std::vector<double> totals_;  // running sums of the weights, in order_
    std::vector<double> precision_, mean_predictions_, mean_codes_;
};

// Rows of numbers strictly between 0 and 1, with a column for each key.
void keyed_uniforms(Span<const std::uint64_t> keys, std::uint64_t seed, Matrix<double> uniforms);

}  // namespace nar::donors
