"""Acoustic-to-articulatory inversion and motor search.

Inversion works on one utterance at a time. A *trajectory* is its poses with frames first, shape (n_frames, n_controls).
That is the layout of one utterance's controls, and the transpose of that of `synthesis`, (n_controls, n_frames, n).
"""
