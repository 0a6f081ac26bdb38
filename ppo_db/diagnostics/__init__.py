"""Measures and checks this machine, in processes of their own."""
