"""Between a model with its DataTree and plain arrays."""
