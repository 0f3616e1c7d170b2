"""Results as Markdown."""


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def verdicts(targets):
    """Rows that end with whether a target is met, with that in words."""
    return [(*row, "met" if met else "**missed**") for *row, met in targets]
