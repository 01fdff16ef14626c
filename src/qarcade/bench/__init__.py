"""Benchmarks of this machine: `own` times qarcade, `plain` and `peer` what it is compared with."""
