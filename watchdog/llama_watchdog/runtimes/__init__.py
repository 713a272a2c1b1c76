"""All that is known of each program that serves or launches models, behind one interface."""
