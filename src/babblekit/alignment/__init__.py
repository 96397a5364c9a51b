"""Forced alignment of transcripts in any language, on the US English acoustic model of PocketSphinx."""
