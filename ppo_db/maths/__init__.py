"""Formulas, as pure functions. Losses give one value per sample, and leave the mean to their caller."""
