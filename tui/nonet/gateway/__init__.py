"""The process outside a pane's sandboxes that connects them to the network, and keeps their login valid."""
