"""Figures, the HTML report and the leaderboard."""
