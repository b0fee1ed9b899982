"""From what the user gives, imagery or labels, to a first survey."""
