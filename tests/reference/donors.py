"""The donors' tree, by plain recursion over every cut."""

import numpy as np
from scipy.special import xlogy


def log_likelihood(classes):
    counts = np.bincount(classes)
    return xlogy(counts, counts / len(classes)).sum()


def evidence(low, ranks, classes):
    by_rank = np.sqrt(len(low)) * abs(np.corrcoef(low, ranks)[0, 1]) if np.ptp(ranks) else 0
    gain = log_likelihood(classes[low]) + log_likelihood(classes[~low]) - log_likelihood(classes)
    df = len(set(classes)) - 1
    return max(by_rank, np.sqrt(2 * max(gain, 0)) - np.sqrt(df) + 1 if df else 0)


def cuts(cells, fewest):
    distinct = np.unique(cells)
    middles = (distinct[1:] + distinct[:-1]) / 2
    return [cut for cut in middles if fewest <= (cells <= cut).sum() <= len(cells) - fewest]


def split(columns, ranks, classes, n_guides, leaf_rows, fewest_rows, significance):
    """A column and its threshold, or None for a leaf."""
    if not np.ptp(ranks) and not np.ptp(classes):
        return None
    first_guide, n = len(columns) - n_guides, len(ranks)
    options = [
        (evidence(cells <= cut, ranks, classes) * (0.95 if j >= first_guide else 1), j, cut)
        for j, cells in enumerate(columns)
        for cut in cuts(cells, fewest_rows)
    ]
    if options and max(options)[0] > significance:
        return max(options, key=lambda option: option[0])[1:]
    medians = []
    for j, cells in enumerate(columns[first_guide:], first_guide):
        if possible := cuts(cells, leaf_rows):
            lower, upper = np.sort(cells)[[n // 8, n - 1 - n // 8]]
            distances = [abs(2 * (cells <= cut).sum() - n) for cut in possible]
            medians.append((upper - lower, j, possible[np.argmin(distances)]))
    return max(medians)[1:] if medians else None


def leaves(donors, recipients, *, ranks, classes, **growth):
    """For each recipient, the set of donors in its leaf."""
    result = [None] * recipients.shape[1]

    def grow(rows, waiting):
        if (found := split(donors[:, rows], ranks[rows], classes[rows], **growth)) is None:
            for i in waiting:
                result[i] = set(rows)
            return
        j, cut = found
        grow(rows[donors[j, rows] <= cut], waiting[recipients[j, waiting] <= cut])
        grow(rows[donors[j, rows] > cut], waiting[recipients[j, waiting] > cut])

    grow(np.arange(len(ranks)), np.arange(len(result)))
    return result


def draw(
    order, links, leaves, *, weights, outcomes, donor_leanings, recipient_leanings, uniforms, height
):
    drawn = []
    for node, leaning, uniform in zip(leaves, recipient_leanings.T, uniforms, strict=True):
        for _ in range(height):
            node = links[node, 2]
        donors = order[links[node, 0] : links[node, 1]]
        deviations = outcomes[:, donors].T - outcomes[:, donors].mean(axis=1)
        log_odds = deviations @ (leaning - donor_leanings[:, donors].mean(axis=1))
        chances = weights[donors] * np.exp(log_odds.clip(-4, 4))
        drawn.append(donors[np.searchsorted(np.cumsum(chances) / chances.sum(), uniform)])
    return drawn
