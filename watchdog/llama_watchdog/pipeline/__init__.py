"""The one way from what was seen to what is said: a feed yields observations, and the monitor gives a report."""
