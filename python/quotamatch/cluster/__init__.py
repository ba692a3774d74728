"""k-means with limits on the sizes of the clusters, as a scikit-learn estimator."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "quotamatch.cluster needs scikit-learn: pip install 'quotamatch[cluster]'"
    ) from error

from ._estimator import KMeansConstrained

__all__ = ["KMeansConstrained"]
