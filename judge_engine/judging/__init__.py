"""What judges are asked, in which rounds, and how their replies become judgments."""
