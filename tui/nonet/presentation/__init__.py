"""Output that the app and the commands share."""
