"""Simulate how infants learn the sounds of speech, from your own recordings."""

from babblekit.runtime.lazy_import import create_lazy_getattr

_MODULE_NAMES = {
    "AdaptedMfcc": "features.normalization",
    "BabblekitError": "errors",
    "Chain": "ear.frontend",
    "Cochlea": "features.filterbank",
    "Corpus": "corpus.corpus",
    "Ear": "ear.ear",
    "ExpandedWidrowHoff": "learners.random_features",
    "Frames": "frames",
    "Infant": "infant.infant",
    "MemoryBased": "learners.knn",
    "Mfcc": "features.mfcc",
    "Pretrained": "features.pretrained",
    "TemporalDifference": "learners.delta_rule",
    "MotorSpace": "inversion.search",
    "PraatVoice": "synthesis.praat_voice",
    "Voice": "synthesis.voice",
    "WidrowHoff": "learners.delta_rule",
    "annealed_search": "inversion.search",
    "bootstrap_clusters": "metrics.pvclust",
    "classify": "metrics.vocalisation",
    "cma_search": "inversion.search",
    "extract": "features.extraction",
    "fitness": "inversion.fitness",
    "genetic_search": "inversion.search",
    "imitate": "inversion.imitation",
    "mfcc": "features.mfcc",
    "quantile_regression": "metrics.quantile",
    "runs": "runs",
    "studies": "studies",
}
__all__ = list(_MODULE_NAMES)
__getattr__ = create_lazy_getattr(__name__, _MODULE_NAMES)


def __dir__() -> list[str]:
    return __all__
