"""PVPs, the template syntax and tasks."""
