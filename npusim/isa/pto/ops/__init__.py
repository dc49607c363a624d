"""What each op means, one package for each family."""
