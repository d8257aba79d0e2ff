"""The donors' regression, their tree by plain recursion over every cut, and their draws."""

import numpy as np
from scipy.special import xlogy


def select_terms(features, rows, targets, *, candidates, is_main, n_forced, n_linear, n_products):
    X = features[:, rows] - features[:, rows].mean(axis=1, keepdims=True)
    y = targets - targets.mean(axis=1, keepdims=True)

    def relevance(j):
        is_forced = j in candidates[:n_forced]
        return 2 if is_forced else max(abs(np.corrcoef(X[j], each)[0, 1]) for each in y)

    ranked = sorted((j for j in candidates if np.ptp(X[j])), key=relevance, reverse=True)
    linear = ranked[:n_linear]
    main = [j for j in linear if is_main[j]]
    ones = {j: X[j] == X[j].max() for j in main if len(set(X[j])) == 2}
    pairs = [
        (a, b)
        for i, a in enumerate(main)
        for b in main[: i + 1]
        if not (a in ones and b in ones) or (a != b and (ones[a] & ones[b]).any())
    ]
    if len(pairs) > n_products:
        gram = X[linear] @ X[linear].T + 0.1 * np.eye(len(linear))
        slopes = np.linalg.solve(gram, X[linear] @ y.T).T
        errors = y - slopes @ X[linear]
        effects = abs(slopes) * X[linear].std(axis=1) / y.std(axis=1, keepdims=True)
        effects += abs(np.corrcoef(y, X[linear])[: len(y), len(y) :])
        effects = dict(zip(linear, effects.T, strict=True))
        pairs.sort(key=lambda pair: -(effects[pair[0]] * effects[pair[1]]).max())
        terms = {(a, b): errors * X[a] * X[b] for a, b in pairs}
        scores = {pair: (t.sum(1) ** 2 / (t**2).sum(1)).max() for pair, t in terms.items()}
        clear = [pair for pair in pairs if scores[pair] >= 2 * np.log(len(pairs)) + 2]
        pairs = sorted(clear, key=scores.get, reverse=True) + [p for p in pairs if p not in clear]
        pairs = pairs[: np.clip(len(clear), n_products, 2 * n_products + 1)]
    return ranked, pairs


def predict(features, rows, targets, *, linear, pairs, weights, groups):
    """Predictions and leverages, for every row of the features. At most 400 rows are fitted."""
    ordered, edge = np.sort(features[:, rows]), int(0.05 * len(rows))
    beyond = features - features.clip(ordered[:, [edge]], ordered[:, [-1 - edge]])
    products = [features[a] * features[b] - beyond[a] * beyond[b] for a, b in pairs]
    terms = np.array([np.ones(features.shape[1]), *features[linear], *products], float)
    both, weights = np.vstack([terms[:, rows], targets]), weights / weights.mean()
    for group in set(groups):
        own = groups == group
        both[1:, own] -= np.average(both[1:, own], axis=1, weights=weights[own])[:, None]
    X, y = np.split(both, [len(terms)])
    ridge = np.diag([0] + [0.1] * len(linear) + [2] * len(pairs))
    solved = np.linalg.solve(X * weights @ X.T + ridge, terms)
    return y * weights @ X.T @ solved, (terms * solved).sum(axis=0)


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


def split(columns, ranks, classes, n_guides, leaf_rows):
    """A column and its threshold, or None for a leaf."""
    if not np.ptp(ranks) and not np.ptp(classes):
        return None
    first_guide, n = len(columns) - n_guides, len(ranks)
    options = [
        (evidence(cells <= cut, ranks, classes) * (0.95 if j >= first_guide else 1), j, cut)
        for j, cells in enumerate(columns)
        for cut in cuts(cells, 4)
    ]
    if options and max(options)[0] > np.sqrt(9 + 2 * np.log(len(columns))):
        return max(options, key=lambda option: option[0])[1:]
    medians = []
    for j, cells in enumerate(columns[first_guide:], first_guide):
        if possible := cuts(cells, leaf_rows):
            lower, upper = np.sort(cells)[[n // 8, n - 1 - n // 8]]
            distances = [abs(2 * (cells <= cut).sum() - n) for cut in possible]
            medians.append((upper - lower, j, possible[np.argmin(distances)]))
    return max(medians)[1:] if medians else None


def leaves(donors, recipients, ranks, classes, sample, n_guides):
    """For each recipient, the donors in its leaf."""
    result, leaf_rows = [None] * recipients.shape[1], max(int(np.sqrt(len(sample))), 8)

    def grow(rows, waiting):
        own = np.intersect1d(rows, sample)
        if (found := split(donors[:, own], ranks[own], classes[own], n_guides, leaf_rows)) is None:
            for i in waiting:
                result[i] = rows
            return
        j, cut = found
        grow(rows[donors[j, rows] <= cut], waiting[recipients[j, waiting] <= cut])
        grow(rows[donors[j, rows] > cut], waiting[recipients[j, waiting] > cut])

    grow(np.arange(len(ranks)), np.arange(len(result)))
    return result


def draw(donors, recipients, uniforms, *, splitters, sample, weights, cells, scores, **pool):
    """From each recipient's own leaf. Both sides are pairs of features and predictions."""
    (_, predicted), (_, wanted) = donors, recipients
    is_mass, outcomes, first = pool["is_mass"][cells], pool["outcomes"][cells], pool["has_scale"]
    classes, ranks = (4 * np.cumsum(pool["is_mass"]) - 2 * pool["is_mass"])[cells], scores[cells]
    residuals = scores[cells] - predicted[0]
    if pool["has_scale"]:
        moving, ranks = sample[~is_mass[sample]], np.zeros(len(cells))
        ranks[moving] = np.argsort(np.argsort(residuals[moving])) / len(moving) - 0.5
        classes += abs(ranks) > 0.25
    columns = (np.vstack([features[splitters], own]) for features, own in (donors, recipients))
    codes, counts = pool["codes"][outcomes].T, np.bincount(cells)
    errors = codes - predicted[first:]
    errors -= errors.mean(axis=1, keepdims=True)
    precision = np.linalg.inv(errors @ errors.T / len(cells) + 0.02 * np.eye(len(codes)))
    ends, margin = (
        np.cumsum(counts),
        np.sqrt(np.sum(residuals[~is_mass] ** 2) / (sum(~is_mass) + 1e-9)) / 2,
    )
    drawn, beyond = [], np.full(wanted.shape[1], np.nan)
    for i, leaf in enumerate(leaves(*columns, ranks, classes, sample, len(predicted))):
        leaf = leaf[np.argsort(outcomes[leaf], kind="stable")]
        slopes = precision @ (wanted[first:, i] - predicted[first:, leaf].mean(axis=1))
        log_odds = slopes @ (codes[:, leaf] - codes[:, leaf].mean(axis=1, keepdims=True))
        totals = np.cumsum(weights[leaf] * np.exp(log_odds.clip(-4, 4)))
        donor = leaf[np.searchsorted(totals, uniforms[0, i] * totals[-1])]
        value = cells[donor]
        if pool["has_scale"] and not is_mass[donor]:
            score = wanted[0, i] + residuals[donor]
            rank = (
                np.interp(score, scores, ends - counts / 2) + (uniforms[1, i] - 0.5) * counts[value]
            )
            moved = np.searchsorted(ends[:-1], rank)
            value = value if pool["is_mass"][moved] else moved
            is_above = wanted[0, i] > predicted[0].max() + margin and score > scores[-1]
            if is_above or (wanted[0, i] < predicted[0].min() - margin and score < scores[0]):
                beyond[i] = score
        drawn.append(value)
    return drawn, beyond
