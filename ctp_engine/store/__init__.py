"""Model folders: their format, atomic saving, and the bundled ones."""
