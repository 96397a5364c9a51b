"""Evaluation: ABX, clustering, statistics, vocalisation types and articulation."""
