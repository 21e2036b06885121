"""What is generated from the models. `make generated` writes it."""
