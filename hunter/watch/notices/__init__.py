"""Who is told what, and when: reminders, alerts and warnings."""
