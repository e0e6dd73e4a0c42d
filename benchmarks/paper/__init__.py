"""The CTP paper's experiments. `published.csv` holds the means that its tables 2 to 12 and appendix E.2 report."""
