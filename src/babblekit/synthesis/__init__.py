"""Articulatory synthesis: vocal tract anatomy, the waveguide and Praat's synthesiser.

Two array layouts recur, for a batch of n utterances:

- *Controls* are motor commands, with shape (n, n_frames, n_controls). The public methods take these.
- *Poses* are the articulatory configurations that follow the commands with a lag, in the same units, with shape
  (n_controls, n_frames, n). Functions that treat each pose on its own take them flattened, as (n_controls, n_poses).
"""
