"""Plots of explanations."""
