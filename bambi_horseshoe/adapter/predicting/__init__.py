"""New rows to design columns, predictions and log densities."""
