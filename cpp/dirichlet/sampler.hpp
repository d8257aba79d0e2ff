// What the two samplers share: the partition, a table of log-likelihoods, and the moves on them.
#pragma once

#include <vector>

#include "core/eigen.hpp"
#include "core/random.hpp"
#include "dirichlet/chain.hpp"
#include "dirichlet/log_product.hpp"

namespace nar::dirichlet {

inline constexpr double impossible = -1e30;  // a log-likelihood that is finite in single precision

struct Cluster {
    Index size = 0;
    Index lean = 0;
    std::vector<std::int32_t> counts;  // by slot, as are the others
    std::vector<float> profile;        // with selection: beta,
    std::vector<float> posterior;      // and the Dirichlet that it was drawn from
};

// Cluster k has column k of the table, whose rows are slots. The first columns stand for a new
// cluster of each lean, and the column of a cluster that has emptied is used again.
class alignas(64) Sampler : public Chain {
  public:
    Sampler(const Data& data, const Settings& settings, const Start& start);

    void sweep(int n_threads) final;
    Summary summary() const final;
    const Data& data() const final { return data_; }
    void label(Span<std::int32_t> labels) const final;
    std::vector<Index> leans() const final;
    void describe(Matrix<float> rows, bool drawn) const final;

  protected:
    // Draws each user's cluster in turn.
    virtual void reassign_users() = 0;

    // The log-likelihood of a cluster's cells with its profile integrated out, or an estimate that
    // leaves split-merge exact. A `proposed` cluster has no profile yet.
    virtual double log_evidence(Cluster& cluster, bool proposed) = 0;

    // Draws what is kept beside the partition, and sets `log_given_partition_`.
    virtual void update_parameters() = 0;

    virtual void fill_column(Index column) = 0;

    bool is_new(Index column) const { return column < data_.n_leans(); }
    Index n_columns() const { return length(clusters_); }
    Matrix<const float> table() const { return {table_.data(), data_.n_slots(), width_}; }
    float& entry(Index slot, Index column) { return table_[slot * width_ + column]; }

    // The known cells' factors of mu and 1 - mu, which no cluster changes.
    double log_known_responses() const;

    // The column of an empty cluster. Invalidates references to clusters, and may widen the table.
    Index open_column(Index lean);
    void resize(Index column, Index change);
    void count(Cluster& cluster, Index user, int change) const;

    // From log-likelihoods to scaled likelihoods. Returns the log of what they were divided by.
    double exponentiate(const double* logs, float* likelihoods) const;

    // A column, with probabilities in proportion to mass times likelihood. Likelihoods that are too
    // small to be trusted in single precision give -1.
    Index draw_column(const float* likelihoods, double log_scale);
    Index draw_column_from_logs(double* logs);

    // Scratch space for one user, as wide as the table.
    AlignedVector<double> logs_;
    AlignedVector<float> likelihoods_;

    const Data& data_;
    const Settings settings_;
    Stream stream_;
    int n_threads_ = 1;
    std::vector<Cluster> clusters_;
    std::vector<std::int32_t> labels_;
    std::vector<double> response_;
    double log_given_partition_ = 0;
    Index width_ = 0;

  private:
    struct Division;

    Index n_clusters() const;
    Cluster empty_cluster(Index lean) const;
    void rebuild_table(Span<const Index> kept);
    void pack_columns();
    void update_concentration();
    void set_concentration(double concentration);
    void update_leans();

    void split_or_merge();
    void try_split(Index first, Index second);
    void try_merge(Index first, Index second);
    Division divide(Index first, Index second, const Cluster& whole);
    double log_split_odds(Index first_size, Index second_size) const;
    void install(Index column, Cluster cluster);

    AlignedVector<float> table_;
    AlignedVector<float> masses_;  // each cluster's size, or a new one's share of alpha
    double concentration_;
    LogProduct scaled_likelihood_;  // of the users so far in this sweep
    double log_scales_ = 0;
    Index n_splits_ = 0;
    Index n_merges_ = 0;
};

}  // namespace nar::dirichlet
