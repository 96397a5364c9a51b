"""Charts for the reports. Each `draw_` function fills the matplotlib figure that is its first argument."""
