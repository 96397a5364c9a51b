"""Infrastructure: parallelism, caching, checkpoints, hashing, random streams, serialization and optimisation."""
