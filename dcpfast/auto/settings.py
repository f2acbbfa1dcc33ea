"""The tuned constants of the default method. docs/auto.md describes the steps.

Block sizes, and the tolerances and iterations of solvers, stand beside their code.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Model files do not hold these, so those marked * also change what saved models predict."""

    # Parameters of `GraphClustering`
    use: str = "auto"
    knn: int = 10
    knn_metric: str = "auto"
    spatial: bool = False
    max_clusters: int | None = None
    hidden: tuple[int, ...] = (256,)
    tau: float = 0.25
    learning_rate: float = 1e-3

    # Reducing the attributes
    width: int = 128
    fitted_rows: int = 50_000  # the sample that a reduction or a mixture is fitted on
    words_below: float = 0.5  # the share of non-zeros under which attributes are counts of words
    few_directions: int = 15  # if so many hold `most_variance`, kernel PCA makes more
    most_variance: float = 0.99
    landmarks: int = 256  # of the kernel PCA
    searched_width: int = 32  # in more components, noise picks the nearest neighbors

    # Weighing links
    scale_rank: int = 3  # * the neighbor whose distance sets the scale around a row
    falloff: float = 0.8  # a neighbor at that distance has the weight exp(-falloff)
    knee_degree: int = 5  # a weight is damped once only so many for each node are heavier

    # Testing for clusters
    probes: tuple[int, ...] = (2, 4, 8, 16)  # the numbers of clusters that each test tries
    probe_rows: int = 3000
    probe_entries: int = 2**20  # of the links, to compare them with the attributes
    probe_runs: int = 3
    kmeans_steps: int = 30
    standard_errors: float = 2.5  # a measure counts only beyond so many
    held_out: float = 0.1  # the share of links that tests the communities of the others
    shuffles: tuple[int, int] = (3, 12)  # the first where the data is far tighter than they are
    tighter: float = 0.96  # than data without clusters, in k-means inertia
    column_probes: tuple[int, ...] = (2, 4, 6, 8, 16)  # the numbers of clusters for that test
    gap_tighter: float = 0.7  # than an even spread, for one column alone
    gap_columns: int = 4  # so many of the widest are searched for gaps
    second_direction: float = 0.1  # the share of the first one's variance, for the test of gaps
    distinct: float = 0.98  # and the share of the rows that must differ
    real_gap: float = 0.75  # chance leaves a wider one in about 1 of 100 samples of noise
    guessed_clusters: int = 8  # until there is a count

    # Choosing between attributes and links
    weak_links: float = 0.05  # the strength at which links begin to count beside nearest neighbors
    strong_links: float = 0.5  # and at which they count alone
    clear_communities: float = 0.5  # the strength from which links have communities of their own
    few_nodes: int = 50  # with fewer, no test can tell

    # Smoothing
    borrowed: float = 0.15  # the neighbors' share in the network's input
    borrowed_if_noisy: float = 0.8
    restart: float = 0.7  # less the agreement, it is the weight of a node's own code in a step
    restart_range: tuple[float, float] = (0.005, 0.3)
    sure_restart: float = 1.25  # over the squared link strength, it is the most that weight can be
    trial_steps: int = 20  # *
    most_steps: int = 60  # *
    link_tolerance: float = 4  # * a link of so many mean squared lengths keeps 1 / e of its weight

    # Domains of a tissue
    of_place: tuple[float, float] = (0.55, 0.7)  # its share: types mix wholly, and not at all
    mixed_restart: float = 0.15

    # Embedding
    epochs: int = 50  # unless they are given, and then on all nodes
    trained_nodes: int = 20_000  # the sample that they run on
    code_range: tuple[int, int] = (16, 128)  # within it, the code has a column for each cluster
    embedding_width: int = 24  # or the code's, if that is more
    faint_rows: float = 1e-3  # spectral ones under this share of the mean squared length are noise
    small_components: float = 0.1  # under this share of the nodes that there are for each column

    # Cutting the embedding into pieces
    pieces: tuple[int, int] = (256, 512)  # within this range, one for every two nodes
    pieces_per_cluster: int = 4  # if that makes more

    # Reading clusters out with a mixture
    splits: tuple[float, ...] = (1, 1.5, 2, 2.5, 3)  # the groups for each cluster in a restart
    merge_powers: tuple[float, ...] = (1, 0.5)  # in turn: small groups join sooner, or large ones
    em_steps: int = 15  # on the pieces
    last_em_steps: int = 9  # on nodes
    ridge: float = 0.4  # added to the mixture's covariance, as a share of its mean variance
    voting: float = 1 / 3  # the share of the restarts that vote

    # Reading them out with dendrograms, which win only where links trace the clusters' shapes
    tracing: float = 0.7  # the agreement from which they do
    resolutions: tuple[float, ...] = (1.5, 2, 3, 4, 6, 8) * 2  # of each one's first communities
    free_links: float = 0.05  # the weight that is added between groups that are alike
    most_cut: float = 1.25  # by modularity they win if they cut at most this times the links,
    gap_cut: float = 0.5  # and with any modularity if they cut this share
    some_gap: float = 0.5  # and the gap is this wide,
    gap_loss: float = 0.5  # unless their silhouette is lower by this much

    # Counting clusters
    every_count: int = 16  # beyond it, candidates grow by a factor
    count_growth: float = 1.15
    least_scanned: int = 12  # beside a given count, or twice that count
    scanned: int = 50  # beyond it, counts are tried only while they are `nearly_best`
    stable: float = 0.7  # and so stable
    fewest_members: int = 3  # the mean size of a candidate's clusters
    modularity_power: float = 0.75
    neighbors_prior: float = -0.3  # the power of the effective number of clusters in a score
    links_prior: float = 0.15  # likewise, up to `guessed_clusters`
    many_clusters: int = 32  # from here on, a cluster has so few pieces that any looks stable,
    many_prior: float = 0.2  # so scores fall by this power of the count
    gap_merit: float = 0.5  # the silhouette that a full gap is worth
    gap_modularity: float = 0.15  # and the least modularity, since a rare cluster has next to none
    thinness: float = 20  # the agreement to this power is how far the attributes judge a count
    thin_rows: int = 1000  # in their sample
    clear_gap: float = 0.65  # with it, a finer count wins
    nearly_best: float = 0.75  # if it has this share of the best score,
    rare_modularity: float = 0.05  # and adds no more than this to its modularity
    rare: tuple[int, float] = (20, 1e-3)  # a very rare cluster's fewest nodes, and largest share
    level_score: float = 0.6  # the share of the best score that a suggested level needs
    levels: int = 3
    level_ratio: float = 1.5  # the least factor between two levels

    # Trusting an assignment
    dissent: float = 0.25  # the trust that a piece loses if no voter agrees
    usual_links: float = 0.85  # with a smaller share of the usual links in its cluster,
    links_power: float = 0.1  # it keeps this power of the ratio
    margin: float = 0.12  # the trust that a node loses if it points as much to another cluster
    balls: int = 128  # that cover the fitted rows
    rows_per_ball: int = 20
    least_radius: float = 0.05  # of a ball, as a share of all rows' spread
    least_radius_on_links: float = 0.75  # where a node between communities is nothing strange
    strays: float = 0.01  # the share of the fitted rows whose remoteness is over 1
    doubted: float = 1.25  # * the remoteness from which confidence falls
    unlike: float = 1.5  # * and that from which a new row is counted in a warning
    arbitrary: float = 0.1  # * the trust in clusters where the data shows none

    # New nodes
    new_neighbors: int = 20  # * the fitted nodes whose mean places a row without links
    reach: int = 3  # * on links alone, a node is placed within so many links of a fitted one

    def code_width(self, n_clusters: int) -> int:
        return min(max(self.code_range[0], n_clusters), self.code_range[1])

    def n_pieces(self, n_clusters: int, n_nodes: float) -> int:
        fewest, most = self.pieces
        return max(min(max(fewest, int(n_nodes) // 2), most), self.pieces_per_cluster * n_clusters)
