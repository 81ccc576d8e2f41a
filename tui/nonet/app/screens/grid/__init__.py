"""The default screen: header, side panel and footer around the panes."""
