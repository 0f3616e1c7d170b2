"""Hunts and jobs that another computer drives, with this same program. See docs/via.md."""

from hunter.jobs.assignment import Follower
from hunter.journal.remote import Run
from hunter.via.host import Answer, Errand, Verb
from hunter.via.runs import Via
