#include "mixture/panels.hpp"

namespace nar::mixture {
namespace {

constexpr Index user_cost = 24;
constexpr Index slot_cost = 12;

Index users_per_panel(Index n_users, Index width) {
    const Index n_panels = n_users / (width <= 16 ? 65536 : 32768) + 1;
    return (n_users + n_panels - 1) / n_panels;
}

}  // namespace

Panels::Panels(const Cells& cells, Levels levels, Index n_rows, Index width, int n_threads)
    : user_offsets_(cells.offsets.begin(), cells.offsets.end()),
      user_slots_(cells.n_cells() + ahead),
      most_users_(users_per_panel(cells.n_rows(), width)) {
    const auto blocks = Blocks::of_size(cells.n_rows(), most_users_);
    panels_.resize(blocks.size());
    parallel_for(blocks, n_threads, [&](Block block, int) {
        panels_[block.index].users = block;
        index(cells, levels, n_rows, panels_[block.index]);
    });
}

void Panels::index(const Cells& cells, Levels levels, Index n_rows, Panel& panel) {
    const Index first = cells.begin(panel.users.begin);
    const Index last = cells.begin(panel.users.end);
    std::vector<Index> cursor(n_rows);
    for (Index i = first; i < last; ++i) {
        const Index slot = levels.slot(cells.columns[i], cells.codes[i]);
        require(slot < n_rows, "withheld cells need their slots");
        user_slots_[i] = static_cast<std::int32_t>(slot);
        ++cursor[slot];
    }
    for (std::int32_t slot = 0; slot < n_rows; ++slot) {
        if (cursor[slot] == 0) continue;
        const Index begin = panel.offsets.back();
        panel.slots.push_back(slot);
        panel.offsets.push_back(begin + cursor[slot]);
        cursor[slot] = begin;
    }
    panel.members.resize(last - first + ahead);
    for (Index user = panel.users.begin; user < panel.users.end; ++user) {
        for (Index i = cells.begin(user); i < cells.end(user); ++i) {
            panel.members[cursor[user_slots_[i]]++] = user - panel.users.begin;
        }
    }
    const auto offsets = cells.offsets.subspan(panel.users.begin, panel.users.size() + 1);
    panel.user_tasks = Blocks::of_work(offsets, task_work, user_cost);
    panel.slot_tasks = Blocks::of_work(panel.offsets, task_work, slot_cost);
}

}  // namespace nar::mixture
