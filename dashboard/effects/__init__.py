"""The parts of the page on a recorded yes/no treatment, which Deep Sequential Weighting answers."""
