"""Phone classifiers: Widrow-Hoff, temporal difference and k-nearest neighbours."""
