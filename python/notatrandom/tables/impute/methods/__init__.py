"""The methods of the chained equations. Each has the members of `chain.Method`."""
