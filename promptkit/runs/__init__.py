"""Run folders, results and the trial runner."""
