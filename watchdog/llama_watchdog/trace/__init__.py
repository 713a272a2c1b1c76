"""`watchdogctl trace`: relays one client's requests, and says where its time goes."""
