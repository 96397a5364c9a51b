"""One reader for each input format. Label readers return `Labels`; `npy` reads precomputed features."""
