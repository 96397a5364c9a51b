"""Ward's clustering with multiscale bootstrap p-values (Shimodaira 2004), as in R's pvclust."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from babblekit.errors import BabblekitError
from babblekit.runtime.simd import kernel

_MIN_ROWS = 3
_MAX_ITEMS = 1000
_SCALE_TENTHS = np.arange(5, 15)  # resamples have 0.5 to 1.4 times as many rows as the table
_MIN_FITTED_SCALES = 3
_MAX_VALUES_PER_CHUNK = 1 << 20


@dataclass(frozen=True, eq=False)
class Tree:
    """A dendrogram with bootstrap support for each cluster, as `bootstrap_clusters` returns it.

    Attributes:
        names: The names of the leaves, in the order of the table's columns.
        linkage: The linkage matrix in the format of `scipy.cluster.hierarchy`.
        edges: A row for each merge, lowest first. `members` is a tuple of the cluster's column names and `height` its
            Ward distance. `au` is the approximately unbiased p-value and `bp` the bootstrap probability, both from 0
            to 1, with standard errors `se_au` and `se_bp`. `v` and `c` are the fitted signed distance and curvature.
    """

    names: tuple[str, ...]
    linkage: np.ndarray
    edges: pd.DataFrame

    def compute_support(self, tables: Iterable[np.ndarray]) -> np.ndarray:
        """Compute for each row of `edges` the fraction of `tables` whose own Ward tree contains that cluster.

        Args:
            tables: Arrays of shape (n_features, n_items), with the items in the order of `names`.
        """
        squared_distances = np.array([pdist(np.asarray(table).T, "sqeuclidean") for table in tables])
        return _count_clusters(self.linkage, squared_distances) / len(squared_distances)

    def newick(self) -> str:
        """Return the tree in Newick format, with branch lengths and each cluster labelled `AU/BP` in percent."""
        subtrees = [_quote_newick_name(name) for name in self.names]
        heights = [0.0] * len(subtrees)
        for (left, right, height, _), au, bp in zip(self.linkage, self.edges["au"], self.edges["bp"], strict=True):
            branches = (f"{subtrees[child]}:{height - heights[child]:.8g}" for child in (int(left), int(right)))
            subtrees.append(f"({','.join(branches)}){100 * au:.0f}/{100 * bp:.0f}")
            heights.append(height)
        return subtrees[-1] + ";"


def bootstrap_clusters(table: pd.DataFrame, n_boot: int = 1000, seed: int = 0) -> Tree:
    """Cluster the columns of a table, and estimate the support for each cluster by multiscale bootstrap.

    Clustering uses Euclidean distance and Ward's method (R's `ward.D2`). The rows are resampled at ten scales, from
    0.5 to 1.4 times their number (Shimodaira 2004). The p-values therefore say how far a cluster depends on the choice
    of rows (features), and not whether it would replicate on new speech.

    Args:
        table: Finite numbers, with a row for each of at least 3 features and a column for each of 2 to 1,000 items,
            such as phones. Column names must be unique.
        n_boot: The number of resamples at each scale.
        seed: Seed of the resampling.

    Returns:
        The tree, with the `au` and `bp` values of its clusters in `edges`.

    Raises:
        BabblekitError: If `table` does not meet these conditions, or `n_boot` is less than 1.
    """
    table = pd.DataFrame(table)
    values = _validate_table(table)
    if n_boot < 1:
        raise BabblekitError(f"n_boot must be at least 1; got {n_boot!r}.")
    names = tuple(table.columns)
    linkage = hierarchy.linkage(pdist(values.T), "ward")
    sample_sizes = np.unique(len(values) * _SCALE_TENTHS // 10)
    counts = _count_resampled_clusters(values, linkage, sample_sizes, n_boot, np.random.default_rng(seed))

    node_leaves: list[tuple[int, ...]] = [(index,) for index in range(len(names))]
    for left, right in _get_children(linkage):
        node_leaves.append(tuple(sorted(node_leaves[left] + node_leaves[right])))
    edges = pd.DataFrame([fit_scales(edge_counts, sample_sizes / len(values), n_boot) for edge_counts in counts.T])
    edges.insert(0, "members", [tuple(names[index] for index in leaves) for leaves in node_leaves[len(names) :]])
    edges.insert(1, "height", _get_heights(linkage))
    return Tree(tuple(map(str, names)), linkage, edges)


def _get_children(linkage: np.ndarray) -> np.ndarray:
    """Return the two node indices that each merge of a SciPy linkage matrix joins, shape (n_merges, 2)."""
    return linkage[:, :2].astype(int)


def _get_heights(linkage: np.ndarray) -> np.ndarray:
    """Return the height of each merge of a SciPy linkage matrix."""
    return linkage[:, 2]


def fit_scales(counts: np.ndarray, scales: np.ndarray, n_boot: int) -> dict[str, float]:
    """Estimate one cluster's p-values by fitting z = v * sqrt(scale) + c / sqrt(scale) with weighted least squares.

    Args:
        counts: The number of resamples at each scale that contained the cluster.
        scales: Each scale's sample size, relative to the table's.
        n_boot: The number of resamples at each scale.

    Returns:
        `au`, `bp`, `se_au`, `se_bp`, `v` and `c`, as in `Tree.edges`. If the cluster is nearly always present or nearly
        always absent, no curve is fitted and both p-values are 1 or 0.
    """
    frequencies = counts / n_boot
    is_informative = (frequencies > 0.001) & (frequencies < 0.999)
    if is_informative.sum() < _MIN_FITTED_SCALES:
        p_value = float(frequencies.mean() >= 0.5)
        return {"au": p_value, "bp": p_value, "se_au": 0.0, "se_bp": 0.0, "v": 0.0, "c": 0.0}
    frequencies = frequencies[is_informative]
    root_scales = np.sqrt(scales[is_informative])
    z = -special.ndtri(frequencies)
    design = np.column_stack([root_scales, 1 / root_scales])
    weighted_design = design.T * (n_boot * _compute_normal_density(z) ** 2 / (frequencies * (1 - frequencies)))
    covariance = np.linalg.inv(weighted_design @ design)
    v, c = covariance @ weighted_design @ z
    variance_sum = np.trace(covariance)
    cross_term = 2 * covariance[0, 1]
    return {
        "au": special.ndtr(c - v),
        "bp": special.ndtr(-c - v),
        "se_au": _compute_normal_density(c - v) * np.sqrt(variance_sum - cross_term),
        "se_bp": _compute_normal_density(c + v) * np.sqrt(variance_sum + cross_term),
        "v": v,
        "c": c,
    }


def _compute_normal_density(z: np.ndarray) -> np.ndarray:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _quote_newick_name(name: str) -> str:
    is_alphanumeric = re.fullmatch(r"[^\W_]+", name)
    return name if is_alphanumeric else "'" + name.replace("'", "''") + "'"


def _validate_table(table: pd.DataFrame) -> np.ndarray:
    """Return the values of `table` as floats, or raise BabblekitError if they can't be clustered."""
    if not (len(table) >= _MIN_ROWS and 2 <= table.shape[1] <= _MAX_ITEMS):
        raise BabblekitError(
            f"table must have at least {_MIN_ROWS} rows and 2 to {_MAX_ITEMS} columns; got shape {table.shape}."
        )
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise BabblekitError(f"table has more than one column named {name!r}. Give each column a unique name.")
    values = table.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    is_finite = np.isfinite(values).all(axis=0)
    if not is_finite.all():
        name = table.columns[is_finite.argmin()]
        raise BabblekitError(f"table must contain only finite numbers; column {name!r} has text or missing values.")
    return values


def _count_resampled_clusters(
    values: np.ndarray, linkage: np.ndarray, sample_sizes: np.ndarray, n_boot: int, rng: np.random.Generator
) -> np.ndarray:
    """Count the resamples of the rows of `values` that reproduce each cluster, shape (n_sample_sizes, n_merges)."""
    row_count, item_count = values.shape
    first, second = np.triu_indices(item_count, 1)
    # A resample's squared distances are the sum of these rows, each weighted by how often it was drawn.
    squared_differences = (values[:, first] - values[:, second]) ** 2
    max_chunk_size = max(1, _MAX_VALUES_PER_CHUNK // max(squared_differences.shape))
    counts = np.zeros((len(sample_sizes), len(linkage)), np.int64)
    for scale_index, sample_size in enumerate(sample_sizes):
        for start in range(0, n_boot, max_chunk_size):
            chunk_size = min(max_chunk_size, n_boot - start)
            row_indices = rng.integers(row_count, size=(chunk_size, sample_size))
            flat_indices = row_indices + row_count * np.arange(chunk_size)[:, None]
            row_weights = np.bincount(flat_indices.ravel(), minlength=chunk_size * row_count).reshape(chunk_size, -1)
            counts[scale_index] += _count_clusters(linkage, row_weights @ squared_differences)
    return counts


def _count_clusters(linkage: np.ndarray, squared_distances: np.ndarray) -> np.ndarray:
    """Count for each cluster of `linkage` the rows of condensed `squared_distances` whose Ward tree contains it.

    In dendrogram order the leaves of a cluster are contiguous, so its first and last positions identify it.
    """
    item_count = len(linkage) + 1
    leaf_positions = np.argsort(hierarchy.leaves_list(linkage))
    spans = [(position, position) for position in leaf_positions]
    edge_by_span = np.full((item_count, item_count), -1)
    for edge_index, (left, right) in enumerate(_get_children(linkage)):
        ends = (*spans[left], *spans[right])
        span = (min(ends), max(ends))
        spans.append(span)
        edge_by_span[span] = edge_index
    counts = np.zeros(item_count - 1, np.int64)
    distance_buffer = np.empty((item_count, item_count))
    index_buffers = np.empty((5, item_count), np.int64)
    _count_ward_clusters(squared_distances, leaf_positions, edge_by_span, distance_buffer, index_buffers, counts)
    return counts


@kernel
def _count_ward_clusters(
    squared_distances: np.ndarray,
    leaf_positions: np.ndarray,
    edge_by_span: np.ndarray,
    distances: np.ndarray,
    index_buffers: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Cluster each row of `squared_distances` by Ward's method, and add the reference clusters that occur to `counts`.

    This is the nearest-neighbour chain algorithm with the Lance-Williams update.

    Args:
        squared_distances: A condensed distance matrix in each row.
        leaf_positions: Each item's position in the reference dendrogram.
        edge_by_span: The index in `counts` of the reference cluster from one position to another, or -1.
        distances: Scratch space, shape (n_items, n_items).
        index_buffers: Scratch space, shape (5, n_items).
        counts: Incremented in place, shape (n_items - 1,).
    """
    item_count = len(leaf_positions)
    sizes = index_buffers[0]
    first_positions = index_buffers[1]
    last_positions = index_buffers[2]
    chain = index_buffers[3]
    active = index_buffers[4]  # the clusters that have not been merged into another
    for resample in range(len(squared_distances)):
        pair_index = 0
        for i in range(item_count):
            sizes[i] = 1
            first_positions[i] = leaf_positions[i]
            last_positions[i] = leaf_positions[i]
            active[i] = i
            distances[i, i] = np.inf
            for j in range(i + 1, item_count):
                distances[i, j] = distances[j, i] = squared_distances[resample, pair_index]
                pair_index += 1

        chain_length = 0
        for active_count in range(item_count, 1, -1):
            # Extend the chain until its last two clusters, a and b, are mutual nearest neighbours.
            if chain_length == 0:
                chain[0] = active[0]
                chain_length = 1
            while True:
                a = chain[chain_length - 1]
                b = chain[chain_length - 2] if chain_length > 1 else a
                min_distance = distances[a, b]
                for i in range(active_count):
                    if distances[a, active[i]] < min_distance:
                        b = active[i]
                        min_distance = distances[a, b]
                if chain_length > 1 and b == chain[chain_length - 2]:
                    break
                chain[chain_length] = b
                chain_length += 1
            chain_length -= 2

            # Merge b into a, and remove b from `active` without a branch.
            write_index = 0
            for i in range(active_count):
                c = active[i]
                active[write_index] = c
                write_index += c != b
                if c != a and c != b:
                    weighted_sum = (
                        (sizes[a] + sizes[c]) * distances[a, c]
                        + (sizes[b] + sizes[c]) * distances[b, c]
                        - sizes[c] * min_distance
                    )
                    distances[a, c] = distances[c, a] = weighted_sum / (sizes[a] + sizes[b] + sizes[c])
            sizes[a] += sizes[b]
            first_positions[a] = min(first_positions[a], first_positions[b])
            last_positions[a] = max(last_positions[a], last_positions[b])

            if last_positions[a] - first_positions[a] + 1 == sizes[a]:
                edge_index = edge_by_span[first_positions[a], last_positions[a]]
                if edge_index >= 0:
                    counts[edge_index] += 1
