"""Times flowlock and its peers in turn, in one run."""
