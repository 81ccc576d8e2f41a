"""Routes the user's input to a pane, an action or Textual."""
