"""Builds mayfly and runs it, for scripts/run, scripts/test and scripts/bench."""
