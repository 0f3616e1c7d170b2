"""One package per cloud, and what they share: a transport and Google credentials."""
