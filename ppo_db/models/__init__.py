"""The networks that policies and bonuses are made of."""
