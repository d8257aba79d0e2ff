// Options, a timer and made-up ratings for the standalone benchmarks.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <exception>
#include <map>
#include <string>
#include <vector>

#include "core/random.hpp"
#include "core/sparse_rows.hpp"

namespace nar::bench {

using Options = std::map<std::string, Index>;

// Overrides `options` from "--name value" arguments and calls body(options).
template <class Body>
int run(int argc, char** argv, Options options, const Body& body) {
    try {
        for (int i = 1; i < argc; i += 2) {
            const std::string flag = argv[i];
            require(flag.starts_with("--") && options.contains(flag.substr(2)) && i + 1 < argc,
                    "unknown option, or an option with no value");
            const Index value = std::stoll(argv[i + 1]);
            require(value > 0, "options must be positive");
            options[flag.substr(2)] = value;
        }
        for (const auto& [name, value] : options) {
            std::printf("%s=%lld ", name.c_str(), static_cast<long long>(value));
        }
        std::printf("\n");
        body(options);
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\nusage: %s", error.what(), argv[0]);
        for (const auto& option : options) std::fprintf(stderr, " [--%s N]", option.first.c_str());
        std::fprintf(stderr, "\n");
        return 2;
    }
}

// The median of `repeats` runs, after one that warms the caches.
template <class Body>
double median_seconds(Index repeats, const Body& body) {
    body();
    std::vector<double> seconds(repeats);
    for (double& elapsed : seconds) {
        const auto start = std::chrono::steady_clock::now();
        body();
        elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(seconds.begin(), seconds.end());
    return seconds[repeats / 2];
}

// Ten taste groups on a five-point scale, with long-tailed users and items.
class SyntheticRatings {
  public:
    SyntheticRatings(Index n_users, Index n_items, Index per_user) : n_items_(n_items) {
        for (Index user = 0; user < n_users; ++user) {
            Stream stream(1, user);
            const double wanted = per_user * std::exp(stream.normal() - 0.5);
            std::vector<std::int32_t> rated(std::clamp<Index>(wanted, 1, n_items));
            for (auto& item : rated) item = n_items * std::pow(stream.uniform(), 2);
            std::sort(rated.begin(), rated.end());
            rated.erase(std::unique(rated.begin(), rated.end()), rated.end());
            const Index group = stream.below(10);
            for (const auto item : rated) {
                const double liking = 2 + Stream(2, group, item).normal() + 0.8 * stream.normal();
                items_.push_back(item);
                codes_.push_back(std::clamp<long>(std::lround(liking), 0, 4));
            }
            offsets_.push_back(length(items_));
        }
    }

    Cells cells() const { return {{offsets_, items_, n_items_}, codes_, 5}; }

  private:
    Index n_items_;
    std::vector<Index> offsets_{0};
    std::vector<std::int32_t> items_;
    std::vector<cell::Code> codes_;
};

}  // namespace nar::bench
