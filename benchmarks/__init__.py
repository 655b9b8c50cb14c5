"""Times normc beside the copy floor and its peers: `python -m benchmarks --help`."""
