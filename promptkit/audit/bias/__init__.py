"""The CrowS-Pairs and StereoSet benchmarks."""
