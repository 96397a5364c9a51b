"""`babblekit compare`: evaluate acoustic, auditory and motor representations on the same tests."""
