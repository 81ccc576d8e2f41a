"""The state and the infrastructure that services share."""
