"""The job story, with one command on several nodes. A round is the runs that were started together."""

from collections import defaultdict

from tests.torture.job_story import JobStory

_REQUESTS = ["l4 asia-southeast1 --spot", "l4 asia-southeast1", "tpu-v3-8 us-central1 --spot"]


def job_story(seed):
    return NodeStory(seed) if seed % 3 == 2 else JobStory(seed)


class NodeStory(JobStory):
    def __init__(self, seed):
        super().__init__(seed)
        self.count, self.items = 1, None
        self.options["nodes"] = self.nodes = self.draw.randint(2, 3)
        forgotten = self.draw.choice([(), (), (1,), (1, 2, 3)])
        self.guests.forgets = lambda item: item in forgotten
        self.request = f"{self.draw.choice(_REQUESTS)} --idle-stop never --timeout 20m"
        self.tally["jobs_on_nodes"] += 1

    def _behave(self, item):
        return self.draw.choice([0.01, 40, 120, 300]), int(item is not None and self.draw.random() < 0.08)

    def _rounds(self):
        rounds = defaultdict(list)
        for run in self.guests.runs:
            if run.item:
                rounds[run.nth].append(run)
        return [rounds[nth] for nth in sorted(rounds)]

    def _has_succeeded(self, runs):
        return len(runs) == self.nodes and all(run.succeeded for run in runs)

    def _check_safety(self):
        running = {run.nth for run in self.guests.running() if run.item}
        assert len(running) <= 1, f"two rounds run at once: {running}"
        history = {created.name: created for created in self.world.history()}
        for runs in self._rounds():
            assert len({run.item for run in runs}) == len(runs), f"a rank ran twice: {runs}"
            assert len({history[run.machine].zone for run in runs}) == 1, f"several zones: {runs}"
            assert len({run.env["HUNTER_NODE_IPS"] for run in runs}) == 1, f"they disagree: {runs}"
            assert all(run.env["HUNTER_INDEX"] == str(run.item - 1) for run in runs), runs
        for runs in self._rounds()[:-1]:
            was_cut = len(runs) < self.nodes or any(run.cut_by for run in runs)
            assert was_cut or any(run.machine in self.guests.taken for run in runs), (
                f"run again for no reason: {runs}"
            )
        for run in self.guests.runs:
            taken_away = self._disk_is_gone(run) or self.guests.taken.get(run.machine) == "deleted"
            if run.item and history[run.machine].delete_asked_at is not None and not taken_away:
                assert self._is_safe(run), f"deleted unfetched: {run}"

    def _check_exit_code(self, outcome):
        if outcome.exit_code == 0:
            self.tally["successes"] += 1
            last = self._rounds()[-1]
            assert self._has_succeeded(last) and all(run.fetched for run in last), (
                f"exit 0 is not true: {last}"
            )

    def _check_end(self, outcome):
        [item] = outcome.items
        assert not outcome.unfetched, outcome.unfetched
        assert not [run for run in self.guests.running() if run.item], "a command is left running"
        assert item.state not in ("queued", "running"), item
        if item.exit_code:
            assert any(run.exit_code == item.exit_code and not run.cut_by for run in self._rounds()[-1]), item
        elif item.state == "failed" and item.ending not in ("stopped", "deleted"):
            retries = self.options["retries"]
            assert item.tries > (3 if retries is None else retries) or self.request.startswith("tpu"), item
        self._check_what_is_left(outcome)
