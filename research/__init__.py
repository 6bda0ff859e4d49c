"""What takes longer than a chapter: the studies, the benchmark and the shipped weights."""
