"""Hyperparameters of the ear, the infant and the vocal tract. Models store them, and experiments vary them."""
