"""The analyses of the CCS paper, and the controls that its critics ask for."""
