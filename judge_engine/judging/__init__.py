"""Who is compared with whom, what the judge is shown, and how its reply is read."""
