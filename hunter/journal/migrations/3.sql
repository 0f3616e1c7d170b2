ALTER TABLE hunts RENAME COLUMN has_job TO open_ended;
ALTER TABLE jobs RENAME COLUMN hunt_id TO id;
ALTER TABLE items RENAME COLUMN hunt_id TO job_id;

-- Format 2 did not tell a typed --rm or --retries from the default. In doubt, take the one that keeps more.
UPDATE jobs SET options = json_set(options, '$.rm', json('false')) WHERE json_extract(options, '$.each');
UPDATE jobs SET options = json_set(options, '$.retries', NULL) WHERE json_extract(options, '$.retries') = 3;
UPDATE jobs SET options = json_remove(options, '$.hunt_id');

-- The machines that a job runs on.
CREATE TABLE placements (
    job_id INTEGER NOT NULL REFERENCES jobs,
    resource_id INTEGER NOT NULL REFERENCES resources,
    rank INTEGER NOT NULL,  -- its HUNTER_INDEX
    state TEXT NOT NULL DEFAULT 'working' CHECK (state IN ('working', 'replaceable', 'replaced', 'left')),
    PRIMARY KEY (job_id, resource_id)
) WITHOUT ROWID;
INSERT INTO placements (job_id, resource_id, rank)
    SELECT hunt_id, resources.id, max("index", 0) FROM resources JOIN jobs ON jobs.id = hunt_id
    WHERE kept_at IS NOT NULL;

ALTER TABLE tries RENAME TO old_tries;
CREATE TABLE tries (
    id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    nth INTEGER NOT NULL,  -- among its item's tries, from 1
    resource_id INTEGER NOT NULL REFERENCES resources,
    started_at REAL NOT NULL,
    booted_at REAL,  -- when the cloud had last started its machine
    cut_by TEXT CHECK (cut_by IN ('stopped', 'preempted', 'halted')),  -- what may have ended it, while it is open
    cut_at REAL,
    ended_at REAL,  -- from then on it is known not to be running
    ending TEXT,
    exit_code INTEGER,
    cause TEXT,  -- of a failure, if the machine could tell
    wrote INTEGER NOT NULL DEFAULT 0,  -- to its folder, if it was cut short
    owed INTEGER NOT NULL DEFAULT 0,  -- its results are yet to be fetched
    lacks TEXT,  -- the paths to fetch that it did not have, once all else is fetched
    shortfall TEXT,  -- why the latest fetch did not bring them all
    -- Why its disk may be deleted.
    safe TEXT CHECK (safe IN ('fetched', 'succeeded_elsewhere', 'unwanted', 'destroyed')),
    FOREIGN KEY (job_id, number) REFERENCES items,
    CONSTRAINT only_a_command_has_an_exit_code CHECK ((exit_code IS NOT NULL) = (ending IS 'exited')),
    CONSTRAINT work_is_safe_only_once_it_is_over CHECK (safe IS NULL OR (ended_at IS NOT NULL AND NOT owed))
);
INSERT INTO tries (id, job_id, number, nth, resource_id, started_at, booted_at, cut_by, ended_at, ending, exit_code, safe)
    SELECT id, hunt_id, old.number, row_number() OVER (PARTITION BY hunt_id, old.number ORDER BY id),
        old.resource_id, started_at, booted_at, iif(stopped, 'stopped', NULL), ended_at, old.ending,
        -- The code of a failure that was then repeated was not kept.
        iif(old.ending = 'exited', iif(row_number() OVER latest = 1, coalesce(exit_code, 1), 1), NULL),
        CASE
            WHEN ended_at IS NULL OR (old.ending = 'rebooted' AND state IN ('queued', 'running')) THEN NULL
            WHEN old.ending IN ('preempted', 'deleted') THEN 'destroyed'
            WHEN json_array_length(options, '$.fetch') OR json_extract(options, '$.each') THEN 'fetched'
        END
    FROM old_tries AS old
        JOIN items ON job_id = hunt_id AND items.number = old.number
        JOIN (SELECT id AS job, options FROM jobs) ON job = hunt_id
    WINDOW latest AS (PARTITION BY hunt_id, old.number ORDER BY id DESC);
DROP TABLE old_tries;
CREATE UNIQUE INDEX tries_one_open_per_item ON tries (job_id, number) WHERE ended_at IS NULL;
CREATE UNIQUE INDEX tries_one_open_per_machine ON tries (resource_id, job_id) WHERE ended_at IS NULL;
CREATE UNIQUE INDEX tries_by_item ON tries (job_id, number, nth);
CREATE INDEX tries_by_machine ON tries (resource_id);
CREATE INDEX tries_unsafe ON tries (resource_id) WHERE safe IS NULL;

ALTER TABLE items ADD COLUMN line TEXT;  -- of the list, as it was written
ALTER TABLE items ADD COLUMN free_losses INTEGER NOT NULL DEFAULT 0;  -- those that do not count

-- The machine that an image is of, or the image that a copy boots from.
ALTER TABLE resources ADD COLUMN source_id INTEGER;
ALTER TABLE resources ADD COLUMN folder TEXT;  -- of a copy: the name of its first original
CREATE INDEX resources_by_source ON resources (source_id) WHERE source_id IS NOT NULL AND gone_at IS NULL;

-- A try passes to the copy of its disk. These are the machines that it has left, and whose disks have its work too.
CREATE TABLE older_disks (
    try_id INTEGER NOT NULL REFERENCES tries,
    resource_id INTEGER NOT NULL REFERENCES resources,
    safe TEXT CHECK (safe = 'copied'),  -- a newer copy is at work
    PRIMARY KEY (try_id, resource_id)
) WITHOUT ROWID;
CREATE INDEX older_disks_by_machine ON older_disks (resource_id);
CREATE VIEW needed_disks AS
    SELECT resource_id FROM tries WHERE safe IS NULL
    UNION ALL
    SELECT older.resource_id FROM older_disks AS older CROSS JOIN tries ON tries.id = try_id
    WHERE older.safe IS NULL AND (tries.safe IS NULL OR tries.safe = 'destroyed');

-- A job's delete needs a reason for every try on the disk. A person's needs none.
ALTER TABLE resources ADD COLUMN deleted_by_job INTEGER REFERENCES jobs;
CREATE TRIGGER a_job_deletes_no_work BEFORE UPDATE OF deleted_by_job ON resources
    WHEN NEW.deleted_by_job IS NOT NULL AND EXISTS (SELECT 1 FROM needed_disks WHERE resource_id = NEW.id)
    BEGIN SELECT RAISE(ABORT, 'a job deletes no work'); END;

CREATE TRIGGER done_needs_exit_code_0 BEFORE UPDATE OF state ON items
    WHEN NEW.state = 'done' AND NOT EXISTS (
        SELECT 1 FROM tries WHERE job_id = NEW.job_id AND number = NEW.number AND nth = NEW.tries AND exit_code = 0
    )
    BEGIN SELECT RAISE(ABORT, 'done needs exit code 0'); END;

-- Which job wrote each path on this computer, so that no other writes over it.
CREATE TABLE outputs (
    path TEXT PRIMARY KEY,
    writer TEXT NOT NULL  -- a job's ID, or JOURNAL:ID for another computer's
) WITHOUT ROWID;

-- Hunts and jobs that this computer has handed to others. Each is recorded before it is sent.
CREATE TABLE remote_runs (
    token TEXT NOT NULL UNIQUE,  -- of the hand-over
    host TEXT NOT NULL,
    text TEXT NOT NULL,
    digest TEXT NOT NULL,  -- of what was sent, less its secrets
    clouds TEXT NOT NULL,  -- where it may rent, with spaces between
    output TEXT,  -- the folder here for a job's results
    id INTEGER,  -- in the host's journal, once the host has answered
    journal TEXT,  -- the UUID of that journal
    closed INTEGER NOT NULL DEFAULT 0  -- nothing of it waits there any more
);

-- The items of those jobs that have come home whole.
CREATE TABLE brought_items (
    writer TEXT NOT NULL,  -- as in `outputs`
    number INTEGER NOT NULL,
    nth INTEGER,  -- the try whose results are here, or none if a fetch has begun and not finished
    PRIMARY KEY (writer, number)
) WITHOUT ROWID;

-- The hand-overs that this computer has taken from others, so that a repeat starts nothing.
CREATE TABLE hosted_runs (
    token TEXT PRIMARY KEY,
    hunt_id INTEGER REFERENCES hunts,  -- none if it was called off before it came
    host TEXT NOT NULL,  -- this computer, as the sender calls it
    needs_secrets INTEGER NOT NULL,  -- so only the sender can start its driver again
    repeats INTEGER NOT NULL  -- a job, under its key
) WITHOUT ROWID;

-- A background process was asked to see the hunt or job to its end, and has not done so yet.
ALTER TABLE hunts ADD COLUMN background INTEGER NOT NULL DEFAULT 0;
ALTER TABLE hunts ADD COLUMN has_secrets INTEGER NOT NULL DEFAULT 0;  -- metadata or a startup script

-- The latest thing asked of a machine through any journal, as its mark spells it.
ALTER TABLE resources ADD COLUMN asked TEXT;
UPDATE resources SET asked = 'd' || CAST(surplus_at AS INTEGER) WHERE delete_action IS NOT NULL;
UPDATE resources SET asked = 's' || (SELECT CAST(at AS INTEGER) FROM duties WHERE resource_id = resources.id AND kind = 'stop')
    WHERE asked IS NULL AND parked;
ALTER TABLE placements ADD COLUMN spared INTEGER NOT NULL DEFAULT 0;  -- somebody has kept or adopted its machine
UPDATE placements SET spared = true WHERE resource_id IN (SELECT id FROM resources WHERE quiet_until);

-- When a machine switches itself off is kept with its offering. Why it cannot, if it has said so, is kept here.
ALTER TABLE resources ADD COLUMN stays_on TEXT;
UPDATE resources SET offering = json_set(offering, '$.idle_stop_s', (SELECT idle_stop_s FROM hunts WHERE id = hunt_id))
    WHERE gone_at IS NULL AND json_extract(offering, '$.stops_when_idle');

-- What somebody asked of another's machine, until its owner has been told how that ended.
CREATE TABLE open_acts (
    resource_id INTEGER NOT NULL REFERENCES resources,
    verb TEXT NOT NULL,
    actor TEXT NOT NULL,
    at REAL NOT NULL,
    delay_told INTEGER NOT NULL,
    PRIMARY KEY (resource_id, verb)
) WITHOUT ROWID;

-- The hunt that started a machine shows it too, so its watchers must see the machine change.
CREATE TRIGGER a_start_follows_its_machine AFTER UPDATE OF state, status, problem ON resources
    WHEN NEW.kept_at IS NOT NULL AND (NEW.state, NEW.status, NEW.problem) IS NOT (OLD.state, OLD.status, OLD.problem)
    BEGIN UPDATE hunts SET revision = (SELECT max(revision) + 1 FROM hunts) WHERE starts = NEW.id AND won; END;

ALTER TABLE resources ADD COLUMN hosts TEXT NOT NULL DEFAULT '[]';
ALTER TABLE hunts ADD COLUMN tops_up TEXT;  -- the key of the one offering that fits the nodes which are left
