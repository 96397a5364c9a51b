"""Find, decode and validate recordings and their labels."""
