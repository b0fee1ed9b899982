"""The command line: a thin shell over `skyfauna.api`."""
