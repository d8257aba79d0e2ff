// The cells, indexed for the E-step. Users are taken in panels whose responsibilities fit in the
// cache, and each panel is read by user and then by slot. Both passes only gather, so threads share
// nothing that they write.
#pragma once

#include <cstdint>
#include <vector>

#include "core/memory.hpp"
#include "core/parallel.hpp"
#include "mixture/model.hpp"

namespace nar::mixture {

inline constexpr Index task_work = 16384;  // in cells
// How many cells ahead rows are fetched. The lists end in as many spare entries.
inline constexpr int ahead = 32;

struct Panel {
    Block users{};
    Blocks user_tasks;
    // For each slot that has cells here, its users, counted from the first of the panel.
    std::vector<std::int32_t> slots;
    std::vector<Index> offsets{0};
    AlignedVector<std::uint16_t> members;
    Blocks slot_tasks;

    Span<const std::uint16_t> members_of(Index i) const {
        return {members.data() + offsets[i], members.data() + offsets[i + 1]};
    }
};

class Panels {
  public:
    // Every cell's slot must be below `n_rows`. `width` is that of a row of responsibilities.
    Panels(const Cells& cells, Levels levels, Index n_rows, Index width, int n_threads);

    const std::vector<Panel>& all() const { return panels_; }
    Index most_users() const { return most_users_; }

    Span<const std::int32_t> slots_of(Index user) const {
        return {user_slots_.data() + user_offsets_[user],
                user_slots_.data() + user_offsets_[user + 1]};
    }

  private:
    void index(const Cells& cells, Levels levels, Index n_rows, Panel& panel);

    std::vector<Index> user_offsets_;
    AlignedVector<std::int32_t> user_slots_;
    std::vector<Panel> panels_;
    Index most_users_;
};

}  // namespace nar::mixture
