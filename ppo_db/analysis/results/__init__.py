"""The numbers that describe runs and methods: scores, intervals and warnings."""
