"""Small tools that know nothing of clouds or hunts."""
