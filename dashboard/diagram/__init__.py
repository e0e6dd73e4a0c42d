"""A causal graph as a picture: layered, or as a matrix. Both are SVG that the keyboard can reach."""
