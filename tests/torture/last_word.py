"""What people asked of each machine, and whether any journal undid it. It goes by the calls sent."""

import math
from dataclasses import dataclass

_UNDONE_BY = {"stop": {"start"}, "start": {"stop", "delete"}, "keep": {"delete"}}
_IN_FLIGHT_S = 15  # from a look at the mark to the call that it allowed


@dataclass
class Word:
    name: str
    verb: str
    said_at: float
    confirmed_at: float = math.inf  # when its command reported success


class LastWord:
    def __init__(self, world):
        self._world = world
        self._words = []
        self._calls = []
        for cloud, network in world.networks.items():
            network.watchers.append(lambda seen, cloud=cloud: self._note(cloud, seen))

    def said(self, name, verb):
        self._words.append(Word(name, verb, self._world.now))
        return self._words[-1]

    def confirm(self, word):
        word.confirmed_at = self._world.now

    def check(self, runs):
        """`runs` are of jobs with --rm, which a start does not call off while the job is still at work."""
        for word in self._words:
            has_job = any(run.machine == word.name and run.ends_at > word.said_at for run in runs)
            undone_by = {"stop"} if word.verb == "start" and has_job else _UNDONE_BY.get(word.verb, ())
            for at, kind, name in self._calls:
                is_against = name == word.name and kind in undone_by
                if is_against and at > word.confirmed_at + _IN_FLIGHT_S:
                    assert self._was_overruled(word, kind), f"a {kind} of {name} undid a person's {word.verb}"

    def _was_overruled(self, word, kind):
        """Whether somebody asked for that later, or too nearly at once to tell. A start may undo itself."""
        verbs = {"stop", "start"} if kind == "stop" else {kind}
        later = (each for each in self._words if each.said_at > word.said_at - 2 and each is not word)
        return any(each.name == word.name and each.verb in verbs for each in later)

    def _note(self, cloud, seen):
        if seen.kind not in ("stop", "start", "delete"):
            return
        path = seen.call.path.replace(":", "/").removesuffix(f"/{seen.kind}").rstrip("/")
        name = path.rpartition("/")[2]
        if cloud == "vast":
            names = {str(each.row["id"]): each.name for each in self._world.vast.rentals.values()}
            name = names.get(name)
        self._calls.append((seen.at, seen.kind, name))
