"""Acoustic features: MFCCs, filterbanks, speaker normalisation and pretrained models."""
