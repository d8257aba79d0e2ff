// The passes over the ratings of a few users or items, which end in the sums that their
// regressions need. For kernel sources.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "core/eigen.hpp"
#include "core/sparse_rows.hpp"
#include "ordinal/normal.hpp"
#include "ordinal/product_sums.hpp"

namespace nar::ordinal {

// Vectors in single precision. A user's factors are multiplied by the root of their tau, so that
// every rating has noise of variance 1.
class Table {
  public:
    struct Head {
        float bias;
        float root_tau;
    };

    Table(Index n_rows, Index width) : width_(width), factors_(n_rows * width), heads_(n_rows) {}

    void set(Index row, Span<const double> vector, double tau) {
        const double root = std::sqrt(tau);
        heads_[row] = {static_cast<float>(vector[0]), static_cast<float>(root)};
        float* factors = &factors_[row * width_];
        for (Index k = 1; k < length(vector); ++k) factors[k - 1] = root * vector[k];
    }

    Index width() const { return width_; }
    const float* factors() const { return factors_.data(); }
    const Head* heads() const { return heads_.data(); }

  private:
    Index width_;
    AlignedVector<float> factors_;
    std::vector<Head> heads_;
};

// A code's level lies between the entries `code` and `code + 1`. The shift is taken off them.
using Edges = std::array<float, Index{2} * cell::random>;

inline Edges edges_by_code(Span<const double> cuts, double shift) {
    Edges edges{};
    edges.fill(std::numeric_limits<float>::infinity());
    edges[0] = edges[cell::random] = -edges[0];
    for (Index j = 0; j < length(cuts); ++j) {
        edges[j + 1] = static_cast<float>(cuts[j]);
        edges[cell::random + j + 1] = static_cast<float>(cuts[j] - shift);
    }
    return edges;
}

// Consecutive users. Their vectors are the first rows of `users`.
struct UserRows {
    const Cells& cells;
    Block block;
    const Table& users;
    const Table& items;
    const Edges& edges;
};

// Consecutive items. A cell's column is its user's row in `users`.
struct ItemRows {
    const SparseRows& cells;
    Block block;
    const Table& users;
    Span<const std::uint32_t> places;  // of each cell among `latent`
    const float* latent;
};

// Scratch space for one thread. It takes the cells in pieces that stay in the first-level cache.
// Sums are added to `sums`, and latent values written to `latent`, from the first row's on.
class RowPass {
  public:
    explicit RowPass(SumsLayout layout) : sums_(layout), layout_(layout) {}

    // Draws the latent values, less the shift, and returns the log-likelihood.
    double sum_users(const UserRows& rows, float* sums, float* latent, Stream& stream) {
        double log_likelihood = 0;
        sums_.units.fill(1);
        for_each_piece(rows.cells, rows.block, [&](const Piece& part) {
            set_intervals(rows, part);
            log_likelihood += draw_truncated(lower_.data(), upper_.data(), part.count, stream,
                                             sums_.noise.data());
            for (Index i = 0; i < part.count; ++i) {
                sums_.targets[i] += sums_.noise[i];
                latent[i] = item_biases_[i] + sums_.targets[i] / roots_[i];
            }
            latent += part.count;
            const Index ahead = part.first + 2 * piece <= rows.cells.n_cells() ? piece : 0;
            const auto fetch = [items = &rows.cells.columns[part.first + ahead],
                                factors = rows.items.factors(), width = layout_.width](Index i) {
                prefetch(factors + items[i] * width);
            };
            add_sums(part, sums, fetch);
        });
        return log_likelihood;
    }

    void sum_items(const ItemRows& rows, float* sums) {
        const float* const factors = rows.users.factors();
        const Table::Head* const heads = rows.users.heads();
        const Index width = layout_.width;
        for_each_piece(rows.cells, rows.block, [&](const Piece& part) {
            const std::int32_t* const raters = &rows.cells.columns[part.first];
            const std::uint32_t* const places = &rows.places[part.first];
            read_ahead(rows.cells.columns, part.first);
            read_ahead(rows.places, part.first);
            for (Index i = 0; i < part.count; ++i) {
                const Table::Head head = heads[raters[i]];
                const float* const partner = factors + raters[i] * width;
                sums_.partners[i] = partner;
                sums_.units[i] = head.root_tau;
                sums_.targets[i] = head.root_tau * (rows.latent[places[i]] - head.bias);
            }
            // The next piece's reads go to memory while this one's products are taken.
            const Index ahead = part.first + 2 * piece <= rows.cells.n_cells() ? piece : 0;
            const auto fetch = [=, latent = rows.latent](Index i) {
                prefetch(latent + places[i + ahead]);
                prefetch(factors + raters[i + ahead] * width);
            };
            add_sums(part, sums, fetch);
        });
    }

    void add_log_likelihoods(const UserRows& rows, Span<double> by_level) {
        for_each_piece(rows.cells, rows.block, [&](const Piece& part) {
            set_intervals(rows, part);
            log_interval_masses(lower_.data(), upper_.data(), part.count, sums_.targets.data());
            const cell::Code* const codes = &rows.cells.codes[part.first];
            for (Index i = 0; i < part.count; ++i)
                by_level[cell::level(codes[i])] += sums_.targets[i];
        });
    }

  private:
    static constexpr Index piece = ProductSums::piece;
    static constexpr int strip = SumsLayout::strip;

    struct Piece {
        const Index* offsets;  // from the block's first row on
        Index row;             // that of the first cell, counted likewise
        Index first;
        Index count;

        // Calls body(row, from, to) for each row's share of the piece.
        template <class Body>
        void for_each_run(const Body& body) const {
            for (Index owner = row, from = 0; from < count; ++owner) {
                const Index to = std::min(offsets[owner + 1] - first, count);
                if (to > from) body(owner, from, to);
                from = to;
            }
        }
    };

    template <class Body>
    static void for_each_piece(const SparseRows& cells, Block block, const Body& body) {
        const Index* const offsets = &cells.offsets[block.begin];
        const Index end = offsets[block.size()];
        for (Index row = 0, first = offsets[0]; first < end; first += piece) {
            while (offsets[row + 1] <= first) ++row;
            body(Piece{offsets, row, first, std::min(piece, end - first)});
        }
    }

    template <class Fetch>
    void add_sums(const Piece& part, float* sums, const Fetch& fetch) {
        sums_.prepare(part.count);
        part.for_each_run([&](Index row, Index from, Index to) {
            const float* const own = sums + row * layout_.size();
            for (Index k = 0; k < layout_.size(); k += strip) prefetch(own + k);
            sums_.add(from, to, sums + row * layout_.size(), fetch);
        });
    }

    // The CPU's own prefetching loses track of a stream that is read in short bursts.
    template <class T>
    static void read_ahead(Span<const T> stream, Index first) {
        const Index end = std::min(first + 4 * piece, length(stream));
        for (Index i = first + 3 * piece; i < end; i += 64 / sizeof(T)) prefetch(&stream[i]);
    }

    // The interval in which each rating's noise lies. The target is the user's part of the score.
    void set_intervals(const UserRows& rows, const Piece& part) {
        const std::int32_t* const columns = &rows.cells.columns[part.first];
        const cell::Code* const codes = &rows.cells.codes[part.first];
        read_ahead(rows.cells.columns, part.first);
        read_ahead(rows.cells.codes, part.first);
        const float* const edges = rows.edges.data();
        const float* const factors = rows.items.factors();
        const Table::Head* const heads = rows.items.heads();
        const Index width = layout_.width;
        for (Index i = 0; i < part.count; ++i) {
            const Index item = columns[i];
            const Index code = codes[i];
            const float* const partner = factors + item * width;
            sums_.partners[i] = partner;
            item_biases_[i] = heads[item].bias;
            lower_[i] = edges[code];
            upper_[i] = edges[code + 1];
        }
        part.for_each_run([&](Index row, Index from, Index to) {
            multiply(rows.users.factors() + row * width, rows.users.heads()[row], from, to);
        });
        add_up_products(part.count);
        for (Index i = 0; i < part.count; ++i) {
            const float root = roots_[i];
            lower_[i] = root * (lower_[i] - item_biases_[i]) - sums_.targets[i];
            upper_[i] = root * (upper_[i] - item_biases_[i]) - sums_.targets[i];
        }
    }

    // A strip of products for each cell. The user's bias rides in its first lane.
    void multiply(const float* own, Table::Head head, Index from, Index to) {
        const Strip leading = as_fixed<strip>(own);
        Strip bias = Strip::Zero();
        bias[0] = head.root_tau * head.bias;
        for (Index i = from; i < to; ++i) {
            as_fixed<strip>(&products_[i * strip]) =
                bias + leading * as_fixed<strip>(sums_.partners[i]);
            roots_[i] = head.root_tau;
        }
        for (Index k = strip; k < layout_.width; k += strip) {
            for (Index i = from; i < to; ++i) {
                as_fixed<strip>(&products_[i * strip]) +=
                    as_fixed<strip>(own + k) * as_fixed<strip>(sums_.partners[i] + k);
            }
        }
    }

    // Sums of neighbours, twice over. That is vector code, which a sum across one register is not.
    void add_up_products(Index count) {
        const Index rounded = (count + strip - 1) / strip * strip;
        for (Index i = 0; i < 4 * rounded; ++i) quarters_[i] = sum_of_four(&products_[4 * i]);
        for (Index i = 0; i < rounded; ++i) sums_.targets[i] = sum_of_four(&quarters_[4 * i]);
    }

    static float sum_of_four(const float* x) { return (x[0] + x[1]) + (x[2] + x[3]); }

    alignas(64) std::array<float, piece * strip> products_{};
    std::array<float, piece * 4> quarters_{};
    std::array<float, piece> lower_{}, upper_{}, roots_{}, item_biases_{};
    ProductSums sums_;
    SumsLayout layout_;
};

}  // namespace nar::ordinal
