-- A synthetic journal in format version 1, which every release must read. Never change this file.
BEGIN IMMEDIATE;
PRAGMA application_id = 1380217707;
PRAGMA user_version = 1;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, token TEXT NOT NULL, date TEXT, opening REAL, directory TEXT,
    now INTEGER NOT NULL, began REAL NOT NULL, finished REAL);
CREATE TABLE launches (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, job TEXT NOT NULL,
    spool TEXT NOT NULL, machine TEXT NOT NULL, restartable INTEGER NOT NULL,
    first_try INTEGER NOT NULL, opened REAL NOT NULL, closed REAL);
CREATE INDEX launches_of_run ON launches (run);
CREATE TABLE tries (
    run INTEGER NOT NULL REFERENCES runs, job TEXT NOT NULL, number INTEGER NOT NULL,
    status TEXT NOT NULL, start REAL NOT NULL, "end" REAL, exit_code INTEGER, time_limit REAL,
    host TEXT, cpus REAL, workload REAL, PRIMARY KEY (run, job, number));
CREATE TABLE marks (
    run INTEGER NOT NULL REFERENCES runs, job TEXT NOT NULL, mark TEXT NOT NULL,
    after_try INTEGER NOT NULL, made REAL NOT NULL);
INSERT INTO runs VALUES
    (1, 'a1', '2026-03-02', 1772409600, NULL, 0, 1772409600, 1772410600),
    (2, 'a2', '2026-03-01', 1772323200, NULL, 0, 1772429600, 1772430100),
    (3, 'a3', '2026-03-03', 1772496000, NULL, 0, 1772496000, NULL),
    (4, 'a4', NULL, NULL, NULL, 0, 1772499600, 1772499600);
INSERT INTO launches VALUES
    (1, 1, 'load', 's1', 'node-1', 1, 1, 1772409600, 1772410503),
    (2, 1, 'pay', 's1', 'node-1', 0, 1, 1772410503, 1772410565),
    (3, 2, 'load', 's2', 'node-1', 1, 1, 1772429600, 1772430002),
    (4, 3, 'load', 's3', 'node-1', 1, 1, 1772496000, 1772496352),
    (5, 3, 'pay', 's3', 'node-1', 0, 1, 1772496352, 1772496390);
INSERT INTO tries VALUES
    (1, 'load', 1, 'restarted', 1772409601, 1772410201, -15, 600, 'db', 4, NULL),
    (1, 'load', 2, 'success', 1772410202, 1772410502, 0, NULL, 'db', 4, NULL),
    (1, 'pay', 1, 'success', 1772410504, 1772410564, 0, NULL, NULL, NULL, NULL),
    (2, 'load', 1, 'success', 1772429601, 1772430001, 0, 600, 'db', 4, 1.5),
    (3, 'load', 1, 'success', 1772496001, 1772496351, 0, 600, 'db', 4, NULL),
    (3, 'pay', 1, 'lost', 1772496353, NULL, NULL, NULL, NULL, NULL, NULL),
    (4, 'backup', 1, 'failed', 1772499595, 1772499600, 1, NULL, NULL, NULL, NULL);
INSERT INTO marks VALUES (2, 'pay', 'success', 0, 1772429600);
COMMIT;
