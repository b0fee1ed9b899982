"""The sequential check: a person corrects random windows until the count is precise enough."""
