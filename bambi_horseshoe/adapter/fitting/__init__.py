"""`model.fit()`, by the fast sampler or by NUTS."""
