"""Greeks: exact ones by autodiff, finite differences to check them, and the tables that a desk reads."""
