"""`babblekit grow`: train an infant, and evaluate it in each month."""
