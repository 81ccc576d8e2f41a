"""The inbox: everything that needs the user, with the whole request or reply of the selected item."""
