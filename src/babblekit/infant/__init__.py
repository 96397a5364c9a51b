"""The infant of Strange (2019): goal babbling with an ear, a growing vocal tract and a caregiver.

Terms used throughout this package:

- A pose is one articulatory configuration, shape (n_controls,). A step is the 50 ms for which it is the target.
- A gesture is a sequence of poses, shape (n_steps, n_controls). A trial is one gesture made towards a goal.
- A goal is a segment of auditory embeddings or of somatosensory feedback. A goal vector is its form as an input of
  the pattern generator.
- A motor primitive is one of the prototype poses between which the pattern generator chooses.
- A scale is one of the ear's three time scales (phone, syllable, word), and a module is one of its sets of encoders.
"""
