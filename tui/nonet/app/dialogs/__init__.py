"""The dialogs, and the action handlers that open them."""
