"""Pattern-exploiting training (Schick and Schütze, 2021)."""
