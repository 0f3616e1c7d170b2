-- A journal as format 3 wrote it. Never edit this: add a file for each new format.
PRAGMA application_id = 1196447048;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE actions (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    actor TEXT NOT NULL,
    origin TEXT NOT NULL,
    verb TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL
);
INSERT INTO "actions" VALUES(1,1800000000.05,'ann','cli','hunt','hunt 1','l4:2 asia-southeast1 --for 4h');
INSERT INTO "actions" VALUES(2,1800000070.3,'U0ANN','slack','hunt','hunt 2','l4 us-east4-a --spot');
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    hunt_id INTEGER NOT NULL REFERENCES hunts,
    resource_id INTEGER NOT NULL,  -- good only while the attempt is open
    verb TEXT NOT NULL CHECK (verb IN ('create', 'start')),
    name TEXT NOT NULL,
    zone TEXT NOT NULL,
    accelerator TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at REAL,
    outcome TEXT NOT NULL DEFAULT 'pending',
    detail TEXT NOT NULL DEFAULT ''
);
INSERT INTO "attempts" VALUES(1,1,1,'create','l4-1-u94bbf','asia-southeast1-a','l4',1800000000.05,1800000010.05,'stockout','The zone ''projects/acme-ml/zones/asia-southeast1-a'' does not have enough resources available to fulfill the request. Try a different zone, or try again later.');
INSERT INTO "attempts" VALUES(2,1,2,'create','l4-1-mv4c2q','asia-southeast1-b','l4',1800000000.05,1.80000004010000205041e+09,'won','');
INSERT INTO "attempts" VALUES(3,1,3,'create','l4-1-pr6nkd','asia-southeast1-c','l4',1800000000.05,1.80000004015000200276e+09,'duplicate','');
INSERT INTO "attempts" VALUES(4,2,4,'create','l4-2-szr2k4','us-east4-a','l4',1800000070.3,NULL,'pending','');
CREATE TABLE brought_items (
    writer TEXT NOT NULL,  -- as in `outputs`
    number INTEGER NOT NULL,
    nth INTEGER,  -- the try whose results are here, or none if a fetch has begun and not finished
    PRIMARY KEY (writer, number)
) WITHOUT ROWID;
CREATE TABLE budget_warnings (owner TEXT PRIMARY KEY, news TEXT NOT NULL);
CREATE TABLE cards (
    hunt_id INTEGER PRIMARY KEY REFERENCES hunts,
    channel TEXT NOT NULL,
    ts TEXT,
    moved INTEGER NOT NULL DEFAULT 0,
    announced TEXT NOT NULL DEFAULT '[]',
    announcements INTEGER NOT NULL DEFAULT 0,
    announced_at REAL NOT NULL DEFAULT 0,
    end_told INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "cards" VALUES(2,'U0ANN',NULL,0,'[]',0,0.0,0);
CREATE TABLE commands (
    resource_id INTEGER PRIMARY KEY REFERENCES resources,
    hunt_id INTEGER NOT NULL REFERENCES hunts,
    progress TEXT NOT NULL DEFAULT 'waiting'
        CHECK (progress IN ('waiting', 'running', 'done', 'failed', 'cancelled')),
    cancel INTEGER NOT NULL DEFAULT 0,
    exit_code INTEGER,
    output TEXT NOT NULL DEFAULT '',
    cause TEXT,
    told INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE duties (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    resource_id INTEGER NOT NULL REFERENCES resources,
    kind TEXT NOT NULL CHECK (kind IN ('mark', 'stop')),
    process TEXT NOT NULL,
    at REAL NOT NULL,
    UNIQUE (resource_id, kind)
);
CREATE TABLE hosted_runs (
    token TEXT PRIMARY KEY,
    hunt_id INTEGER REFERENCES hunts,  -- none if it was called off before it came
    host TEXT NOT NULL,  -- this computer, as the sender calls it
    needs_secrets INTEGER NOT NULL,  -- so only the sender can start its driver again
    repeats INTEGER NOT NULL  -- a job, under its key
) WITHOUT ROWID;
CREATE TABLE hunt_zones (
    hunt_id INTEGER NOT NULL REFERENCES hunts,
    zone TEXT NOT NULL,
    region TEXT NOT NULL,
    outcome TEXT,
    tries INTEGER NOT NULL DEFAULT 0,
    at REAL,
    PRIMARY KEY (hunt_id, zone)
) WITHOUT ROWID;
INSERT INTO "hunt_zones" VALUES(1,'asia-southeast1-a','asia-southeast1','stockout',1,1800000010.05);
INSERT INTO "hunt_zones" VALUES(1,'asia-southeast1-b','asia-southeast1','won',1,1.80000004010000205041e+09);
INSERT INTO "hunt_zones" VALUES(1,'asia-southeast1-c','asia-southeast1','duplicate',1,1.80000004015000200276e+09);
INSERT INTO "hunt_zones" VALUES(2,'us-east4-a','us-east4','pending',1,1800000070.3);
CREATE TABLE hunts (
    id INTEGER PRIMARY KEY,
    text TEXT NOT NULL,
    request TEXT NOT NULL,
    owner TEXT NOT NULL,
    origin TEXT NOT NULL,
    state TEXT NOT NULL,
    wanted INTEGER NOT NULL,
    won INTEGER NOT NULL DEFAULT 0 CHECK (won BETWEEN 0 AND wanted),
    created_at REAL NOT NULL,
    deadline REAL NOT NULL,
    key TEXT,
    starts INTEGER REFERENCES resources,
    reply_to TEXT,
    machine_types TEXT NOT NULL,
    usd_low REAL,
    usd_high REAL,
    waiting TEXT,
    next_try_at REAL,
    keeping_since REAL,
    ended_at REAL,
    cause TEXT,
    error TEXT,
    process TEXT,
    revision INTEGER NOT NULL DEFAULT 0,
    duplicates INTEGER NOT NULL DEFAULT 0,
    duplicates_usd REAL NOT NULL DEFAULT 0
, restricted INTEGER NOT NULL DEFAULT 0, resumable INTEGER NOT NULL DEFAULT 0, idle_stop_s INTEGER, open_ended INTEGER NOT NULL DEFAULT 0, labels TEXT NOT NULL DEFAULT '[]', background INTEGER NOT NULL DEFAULT 0, has_secrets INTEGER NOT NULL DEFAULT 0, tops_up TEXT);
INSERT INTO "hunts" VALUES(1,'l4:2 asia-southeast1 --for 4h','{"choices":[{"accelerator":"l4","count":2}],"places":["asia-southeast1"],"run_for_s":14400}','ann','cli','won',1,1,1800000000.05,1800086400.05,'nightly',NULL,NULL,'["g2-standard-24"]',2.46843,2.46843,NULL,NULL,NULL,1.80000004010000205041e+09,NULL,NULL,'5tnjfw7vz2c568eb',13,1,0.0411405,0,0,NULL,0,'[]',0,0,NULL);
INSERT INTO "hunts" VALUES(2,'l4 us-east4-a --spot','{"choices":[{"accelerator":"l4"}],"places":["us-east4-a"],"tiers":["spot"]}','U0ANN','slack','hunting',1,0,1800000070.3,1800086470.3,NULL,NULL,NULL,'["g2-standard-8"]',0.37509,0.37509,NULL,NULL,NULL,NULL,NULL,NULL,'hu6jd73nrdy9b5pn',15,0,0.0,1,1,NULL,0,'[]',0,0,NULL);
CREATE TABLE idle_spells (
    resource_id INTEGER NOT NULL REFERENCES resources,
    started_at REAL NOT NULL,
    ended_at REAL NOT NULL,
    PRIMARY KEY (resource_id, started_at)
) WITHOUT ROWID;
CREATE TABLE items (
    job_id INTEGER NOT NULL REFERENCES jobs,
    number INTEGER NOT NULL,
    arguments TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'running', 'done', 'failed', 'cancelled')),
    exit_code INTEGER,
    tries INTEGER NOT NULL DEFAULT 0,
    losses INTEGER NOT NULL DEFAULT 0,  -- tries that count against --retries
    resource_id INTEGER REFERENCES resources,  -- of its latest try, as is the next
    ending TEXT, line TEXT, free_losses INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (job_id, number)
) WITHOUT ROWID;
INSERT INTO "items" VALUES(1,1,'["a b"]','done',0,1,0,2,'exited',NULL,0);
INSERT INTO "items" VALUES(1,2,'["a b"]','running',NULL,2,0,2,NULL,NULL,0);
INSERT INTO "items" VALUES(1,3,'["a b"]','queued',NULL,0,0,2,NULL,NULL,0);
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY REFERENCES hunts,
    options TEXT NOT NULL,
    cancelled INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "jobs" VALUES(1,'{"command":["go"],"output":"/got","items":3,"each":true,"fetch":["out"],"env":[],"rm":false,"retries":null}',0);
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "meta" VALUES('uuid','e0e6da96-91fd-41f6-8a6a-b4ca5e1561d9');
CREATE TABLE older_disks (
    try_id INTEGER NOT NULL REFERENCES tries,
    resource_id INTEGER NOT NULL REFERENCES resources,
    safe TEXT CHECK (safe = 'copied'),  -- a newer copy is at work
    PRIMARY KEY (try_id, resource_id)
) WITHOUT ROWID;
CREATE TABLE open_acts (
    resource_id INTEGER NOT NULL REFERENCES resources,
    verb TEXT NOT NULL,
    actor TEXT NOT NULL,
    at REAL NOT NULL,
    delay_told INTEGER NOT NULL,
    PRIMARY KEY (resource_id, verb)
) WITHOUT ROWID;
CREATE TABLE outbox (key TEXT PRIMARY KEY, kind TEXT NOT NULL, notice TEXT NOT NULL, issued_at REAL NOT NULL);
CREATE TABLE outputs (
    path TEXT PRIMARY KEY,
    writer TEXT NOT NULL  -- a job's ID, or JOURNAL:ID for another computer's
) WITHOUT ROWID;
CREATE TABLE placements (
    job_id INTEGER NOT NULL REFERENCES jobs,
    resource_id INTEGER NOT NULL REFERENCES resources,
    rank INTEGER NOT NULL,  -- its HUNTER_INDEX
    state TEXT NOT NULL DEFAULT 'working' CHECK (state IN ('working', 'replaceable', 'replaced', 'left')), spared INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (job_id, resource_id)
) WITHOUT ROWID;
INSERT INTO "placements" VALUES(1,2,0,'working',0);
CREATE TABLE processes (id TEXT PRIMARY KEY, pid INTEGER NOT NULL, heartbeat_at REAL NOT NULL);
INSERT INTO "processes" VALUES('hu6jd73nrdy9b5pn',1,1800000070.3);
CREATE TABLE projects (provider TEXT NOT NULL, project TEXT NOT NULL, PRIMARY KEY (provider, project));
INSERT INTO "projects" VALUES('gce','acme-ml');
CREATE TABLE pruned_names (hunt_id INTEGER NOT NULL REFERENCES hunts, endings TEXT NOT NULL);
CREATE TABLE questions (token TEXT PRIMARY KEY, asked_of TEXT NOT NULL, at REAL NOT NULL, about TEXT NOT NULL);
CREATE TABLE records (
    shape TEXT NOT NULL,
    zone TEXT NOT NULL,
    hits REAL NOT NULL,
    misses REAL NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (shape, zone)
) WITHOUT ROWID;
INSERT INTO "records" VALUES('gce/g2-standard-24/l4:2/on-demand','asia-southeast1-a',0.0,1.0,1800000010.05);
INSERT INTO "records" VALUES('gce/g2-standard-24/l4:2/on-demand','asia-southeast1-b',1.0,0.0,1.80000004010000205041e+09);
INSERT INTO "records" VALUES('gce/g2-standard-24/l4:2/on-demand','asia-southeast1-c',1.0,0.0,1.80000004010000205041e+09);
CREATE TABLE reminders (owner TEXT PRIMARY KEY, day TEXT NOT NULL);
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
CREATE TABLE resources (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    project TEXT NOT NULL,
    offering TEXT NOT NULL,
    request_id TEXT NOT NULL,
    labels TEXT NOT NULL,
    created_at REAL NOT NULL,
    hunt_id INTEGER REFERENCES hunts,
    launch TEXT,  -- shared by the members of a --same-zone set
    owner TEXT NOT NULL,
    process TEXT,  -- the one that must see it kept or gone
    state TEXT NOT NULL CHECK (state IN ('pending', 'held', 'kept', 'surplus', 'gone')),
    operation TEXT,
    sent_at REAL NOT NULL,
    create_over INTEGER NOT NULL DEFAULT 0,
    doubtful INTEGER NOT NULL DEFAULT 0,
    "index" INTEGER NOT NULL DEFAULT 0,
    kept_at REAL,
    parked INTEGER NOT NULL DEFAULT 0,
    quiet_until REAL,
    surplus_at REAL,
    delete_action INTEGER REFERENCES actions,
    gone_at REAL,
    status TEXT NOT NULL DEFAULT 'unknown',
    cloud_id TEXT,
    started_at REAL,
    stopped_at REAL,
    expires_at REAL,
    ip TEXT,
    disk_gb INTEGER,
    ssh TEXT NOT NULL DEFAULT '[]', ready_at REAL, hook_started INTEGER NOT NULL DEFAULT 0, expiry_action TEXT, problem TEXT, why_off TEXT, spare_action INTEGER REFERENCES actions, team INTEGER NOT NULL DEFAULT 0, seen_at REAL, source_id INTEGER, folder TEXT, deleted_by_job INTEGER REFERENCES jobs, asked TEXT, stays_on TEXT, hosts TEXT NOT NULL DEFAULT '[]',
    CONSTRAINT machine_is_deleted_only_when_asked
        CHECK (kept_at IS NULL OR surplus_at IS NULL OR delete_action IS NOT NULL),
    CHECK (state != 'surplus' OR surplus_at IS NOT NULL),
    CHECK (surplus_at IS NULL OR state IN ('surplus', 'gone')),
    CHECK (state != 'kept' OR kept_at IS NOT NULL),
    CHECK (kept_at IS NULL OR state NOT IN ('pending', 'held')),
    CHECK ((state = 'gone') = (gone_at IS NOT NULL))
);
INSERT INTO "resources" VALUES(1,'l4-1-u94bbf','acme-ml','{"provider":"gce","zone":"asia-southeast1-a","region":"asia-southeast1","machine_type":"g2-standard-24","accelerator":"l4","accelerator_count":2,"usd_per_hour":2.46843,"details":[["hunter-reporter","on"],["os_login","off"],["image","projects/deeplearning-platform-release/global/images/common-cu129-ubuntu-2204-nvidia-580-v20260101"],["disk_type","pd-balanced"],["disk_gb","100"],["subnet","projects/acme-ml/regions/asia-southeast1/subnetworks/default"]]}','1cfd7ecf-3f9d-4b73-b961-98cb3c8a60ea','{"managed-by": "gpu-hunter", "hunter-journal": "e0e6da96-91fd-41f6-8a6a-b4ca5e1561d9", "hunter-owner": "ann", "hunter-hunt": "1"}',1800000000.05,1,NULL,'ann',NULL,'gone',NULL,1800000000.05,1,0,0,NULL,0,NULL,1800000010.1,NULL,1800000010.1,'unknown',NULL,NULL,NULL,NULL,NULL,NULL,'[]',NULL,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,'[]');
INSERT INTO "resources" VALUES(2,'l4-1-mv4c2q','acme-ml','{"provider":"gce","zone":"asia-southeast1-b","region":"asia-southeast1","machine_type":"g2-standard-24","accelerator":"l4","accelerator_count":2,"usd_per_hour":2.46843,"needs":[["gce/acme-ml/asia-southeast1/NVIDIA_L4_GPUS",2.0],["gce/acme-ml/global/GPUS_ALL_REGIONS",2.0],["gce/acme-ml/asia-southeast1/SSD_TOTAL_GB",100.0],["gce/acme-ml/asia-southeast1/IN_USE_ADDRESSES",1.0]],"details":[["hunter-reporter","on"],["os_login","off"],["image","projects/deeplearning-platform-release/global/images/common-cu129-ubuntu-2204-nvidia-580-v20260101"],["disk_type","pd-balanced"],["disk_gb","100"],["subnet","projects/acme-ml/regions/asia-southeast1/subnetworks/default"]]}','90d61884-de54-48ad-b5a6-41fe7c238b60','{"managed-by": "gpu-hunter", "hunter-journal": "e0e6da96-91fd-41f6-8a6a-b4ca5e1561d9", "hunter-owner": "ann", "hunter-hunt": "1"}',1800000000.05,1,'dmc68y6wvhnq','ann','5tnjfw7vz2c568eb','kept','operation-6',1800000000.05,1,0,0,1.80000004010000205041e+09,0,NULL,NULL,NULL,NULL,'running','7300000000000000005',1800000040.05,NULL,1800014440.05,'203.0.113.7',100,'["gcloud", "compute", "ssh", "l4-1-mv4c2q", "--zone", "asia-southeast1-b", "--project", "acme-ml"]',NULL,0,'stop',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,'[]');
INSERT INTO "resources" VALUES(3,'l4-1-pr6nkd','acme-ml','{"provider":"gce","zone":"asia-southeast1-c","region":"asia-southeast1","machine_type":"g2-standard-24","accelerator":"l4","accelerator_count":2,"usd_per_hour":2.46843,"details":[["hunter-reporter","on"],["os_login","off"],["image","projects/deeplearning-platform-release/global/images/common-cu129-ubuntu-2204-nvidia-580-v20260101"],["disk_type","pd-balanced"],["disk_gb","100"],["subnet","projects/acme-ml/regions/asia-southeast1/subnetworks/default"]]}','c2aab2a6-7c3c-46bf-b5b4-0de3480e0d20','{"managed-by": "gpu-hunter", "hunter-journal": "e0e6da96-91fd-41f6-8a6a-b4ca5e1561d9", "hunter-owner": "ann", "hunter-hunt": "1"}',1800000000.05,1,NULL,'ann',NULL,'gone',NULL,1800000000.05,1,0,0,NULL,0,NULL,1.80000004015000200276e+09,NULL,1.80000007020000290878e+09,'running','7300000000000000009',1800000040.05,NULL,1800014440.05,'203.0.113.11',100,'[]',NULL,0,'stop',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,'[]');
INSERT INTO "resources" VALUES(4,'l4-2-szr2k4','acme-ml','{"provider":"gce","zone":"us-east4-a","region":"us-east4","machine_type":"g2-standard-8","accelerator":"l4","accelerator_count":1,"tier":"spot","usd_per_hour":0.37509,"needs":[["gce/acme-ml/us-east4/NVIDIA_L4_GPUS",1.0],["gce/acme-ml/global/GPUS_ALL_REGIONS",1.0],["gce/acme-ml/us-east4/SSD_TOTAL_GB",100.0],["gce/acme-ml/us-east4/IN_USE_ADDRESSES",1.0]],"details":[["hunter-reporter","on"],["os_login","off"],["image","projects/deeplearning-platform-release/global/images/common-cu129-ubuntu-2204-nvidia-580-v20260101"],["disk_type","pd-balanced"],["disk_gb","100"],["subnet","projects/acme-ml/regions/us-east4/subnetworks/default"]]}','39355cda-473d-4adf-b091-9bac9bb7f87e','{"managed-by": "gpu-hunter", "hunter-journal": "e0e6da96-91fd-41f6-8a6a-b4ca5e1561d9", "hunter-owner": "u0ann", "hunter-hunt": "2"}',1800000070.3,2,'63hsheq2uwjk','U0ANN','hu6jd73nrdy9b5pn','pending','operation-27',1800000070.3,0,0,0,NULL,0,NULL,NULL,NULL,NULL,'unknown',NULL,NULL,NULL,NULL,NULL,NULL,'[]',NULL,0,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,'[]');
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    resource_id INTEGER NOT NULL REFERENCES resources,
    started_at REAL NOT NULL,
    ended_at REAL
);
INSERT INTO "runs" VALUES(1,2,1800000040.05,NULL);
INSERT INTO "runs" VALUES(2,3,1800000040.05,1.80000007020000290878e+09);
CREATE TABLE spot_prices (
    provider TEXT NOT NULL,
    machine_type TEXT NOT NULL,
    region TEXT NOT NULL,
    usd_per_hour REAL,  -- NULL: the cloud would not say
    read_at REAL NOT NULL,
    PRIMARY KEY (provider, machine_type, region)
) WITHOUT ROWID;
CREATE TABLE ssh_keys (owner TEXT NOT NULL, line TEXT NOT NULL, UNIQUE (owner, line));
CREATE TABLE stop_warnings (
    resource_id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    run INTEGER NOT NULL,
    issued_at REAL NOT NULL,
    delivered_at REAL,
    stop_sent_at REAL,
    machines INTEGER NOT NULL
);
CREATE TABLE timings (
    id INTEGER PRIMARY KEY,
    shape TEXT NOT NULL,
    hit INTEGER NOT NULL,
    seconds REAL NOT NULL
);
INSERT INTO "timings" VALUES(1,'gce/g2-standard-24/l4:2/on-demand',1,4.00500020000000063209e+01);
INSERT INTO "timings" VALUES(2,'gce/g2-standard-24/l4:2/on-demand',1,4.00500020000000063209e+01);
INSERT INTO "timings" VALUES(3,'gce/g2-standard-24/l4:2/on-demand',0,10.0);
CREATE TABLE told_events (
    resource_id INTEGER NOT NULL,
    event TEXT NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (resource_id, event)
) WITHOUT ROWID;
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
INSERT INTO "tries" VALUES(1,1,1,1,2,1.0,1.0,NULL,NULL,5.0,'exited',0,NULL,0,0,NULL,NULL,'fetched');
INSERT INTO "tries" VALUES(2,1,2,1,2,1.0,1.0,NULL,NULL,6.0,'rebooted',NULL,NULL,0,0,NULL,NULL,NULL);
INSERT INTO "tries" VALUES(3,1,2,2,2,1.0,1.0,NULL,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL);
CREATE TABLE use_samples (
    resource_id INTEGER NOT NULL,
    part TEXT NOT NULL CHECK (part IN ('gpu', 'cpu')),
    at REAL NOT NULL,
    percent REAL NOT NULL
);
CREATE TABLE used_confirmations (token TEXT PRIMARY KEY);
CREATE INDEX hunts_open ON hunts (owner) WHERE ended_at IS NULL;
CREATE INDEX hunts_by_owner ON hunts (owner);
CREATE INDEX hunts_by_key ON hunts (key) WHERE key IS NOT NULL;
CREATE UNIQUE INDEX hunts_one_open_per_key ON hunts (key) WHERE key IS NOT NULL AND ended_at IS NULL;
CREATE INDEX hunts_starting ON hunts (starts) WHERE starts IS NOT NULL;
CREATE INDEX hunts_by_revision ON hunts (revision);
CREATE INDEX resources_by_name ON resources (name);
CREATE INDEX resources_live ON resources (hunt_id) WHERE gone_at IS NULL;
CREATE INDEX resources_live_by_owner ON resources (owner) WHERE gone_at IS NULL;
CREATE INDEX resources_kept ON resources (hunt_id) WHERE kept_at IS NOT NULL;
CREATE INDEX resources_vanished ON resources (gone_at) WHERE state = 'gone' AND surplus_at IS NULL;
CREATE INDEX runs_by_resource ON runs (resource_id);
CREATE INDEX runs_by_end ON runs (ended_at);
CREATE INDEX timings_by_kind ON timings (shape, hit);
CREATE INDEX attempts_by_hunt ON attempts (hunt_id);
CREATE INDEX attempts_by_time ON attempts (started_at);
CREATE INDEX attempts_open ON attempts (resource_id) WHERE ended_at IS NULL;
CREATE INDEX pruned_names_by_hunt ON pruned_names (hunt_id);
CREATE INDEX resources_never_ran ON resources (gone_at)
    WHERE kept_at IS NULL AND cloud_id IS NULL AND hunt_id IS NOT NULL;
CREATE TRIGGER resources_are_never_forgotten BEFORE DELETE ON resources
    WHEN OLD.gone_at IS NULL OR OLD.kept_at IS NOT NULL OR OLD.cloud_id IS NOT NULL
    BEGIN SELECT RAISE(ABORT, 'resources are never forgotten'); END;
CREATE INDEX use_samples_by_resource ON use_samples (resource_id);
CREATE TRIGGER kept_and_surplus_are_never_undone BEFORE UPDATE OF kept_at, surplus_at ON resources
    WHEN (OLD.surplus_at IS NOT NULL AND NEW.surplus_at IS NULL AND NEW.spare_action IS OLD.spare_action)
        OR (OLD.kept_at IS NOT NULL AND NEW.kept_at IS NULL)
    BEGIN SELECT RAISE(ABORT, 'kept and surplus are never undone'); END;
CREATE INDEX commands_by_hunt ON commands (hunt_id);
CREATE INDEX commands_untold ON commands (resource_id) WHERE NOT told;
CREATE INDEX items_by_state ON items (job_id, state, number);
CREATE INDEX resources_with_disks ON resources (coalesce(gone_at, 9e99)) WHERE disk_gb IS NOT NULL;
CREATE UNIQUE INDEX tries_one_open_per_item ON tries (job_id, number) WHERE ended_at IS NULL;
CREATE UNIQUE INDEX tries_one_open_per_machine ON tries (resource_id, job_id) WHERE ended_at IS NULL;
CREATE UNIQUE INDEX tries_by_item ON tries (job_id, number, nth);
CREATE INDEX tries_by_machine ON tries (resource_id);
CREATE INDEX tries_unsafe ON tries (resource_id) WHERE safe IS NULL;
CREATE INDEX resources_by_source ON resources (source_id) WHERE source_id IS NOT NULL AND gone_at IS NULL;
CREATE INDEX older_disks_by_machine ON older_disks (resource_id);
CREATE VIEW needed_disks AS
    SELECT resource_id FROM tries WHERE safe IS NULL
    UNION ALL
    SELECT older.resource_id FROM older_disks AS older CROSS JOIN tries ON tries.id = try_id
    WHERE older.safe IS NULL AND (tries.safe IS NULL OR tries.safe = 'destroyed');
CREATE TRIGGER a_job_deletes_no_work BEFORE UPDATE OF deleted_by_job ON resources
    WHEN NEW.deleted_by_job IS NOT NULL AND EXISTS (SELECT 1 FROM needed_disks WHERE resource_id = NEW.id)
    BEGIN SELECT RAISE(ABORT, 'a job deletes no work'); END;
CREATE TRIGGER done_needs_exit_code_0 BEFORE UPDATE OF state ON items
    WHEN NEW.state = 'done' AND NOT EXISTS (
        SELECT 1 FROM tries WHERE job_id = NEW.job_id AND number = NEW.number AND nth = NEW.tries AND exit_code = 0
    )
    BEGIN SELECT RAISE(ABORT, 'done needs exit code 0'); END;
CREATE TRIGGER a_start_follows_its_machine AFTER UPDATE OF state, status, problem ON resources
    WHEN NEW.kept_at IS NOT NULL AND (NEW.state, NEW.status, NEW.problem) IS NOT (OLD.state, OLD.status, OLD.problem)
    BEGIN UPDATE hunts SET revision = (SELECT max(revision) + 1 FROM hunts) WHERE starts = NEW.id AND won; END;
DELETE FROM "sqlite_sequence";
COMMIT;
