-- Part of a history that seeker 0.1.0 wrote, in version 1 of the schema. Never edit it.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE ptop_schema (version INTEGER PRIMARY KEY);
INSERT INTO ptop_schema VALUES(1);
CREATE TABLE ptop_energy (
    host VARCHAR(255) NOT NULL,
    run BIGINT NOT NULL,
    line INTEGER NOT NULL,
    time_ns BIGINT NOT NULL,
    interval_s DOUBLE NOT NULL,
    kind VARCHAR(16) NOT NULL,
    pid BIGINT,
    uid BIGINT,
    cpu_s DOUBLE,
    cpu_j DOUBLE NOT NULL,
    memory_j DOUBLE,
    disk_j DOUBLE,
    network_j DOUBLE,
    total_j DOUBLE NOT NULL,
    watts DOUBLE,
    memory_bytes BIGINT,
    read_bytes BIGINT,
    written_bytes BIGINT,
    received_bytes BIGINT,
    sent_bytes BIGINT,
    cpu_basis VARCHAR(16) NOT NULL,
    memory_basis VARCHAR(16),
    name TEXT NOT NULL,
    PRIMARY KEY (time_ns, run, line)
);
INSERT INTO ptop_energy VALUES('node1',5479367793155954,0,1798207097771380638,1.0001025900000000135,'process',10291,0,0.82371188399999994977,6.7639957769873157999,NULL,0.0,0.0,6.7639957769873157999,6.7633019298423331377,NULL,0,0,0,0,'model',NULL,'gzip');
INSERT INTO ptop_energy VALUES('node1',5479367793155954,17,1798207097771380638,1.0001025900000000135,'unattributed',NULL,NULL,0.0,0.0,NULL,NULL,0.0,0.0,0.0,NULL,NULL,NULL,0,0,'model',NULL,'(unattributed)');
INSERT INTO ptop_energy VALUES('node1',5479367793155954,18,1798207097771380638,1.0001025900000000135,'idle',NULL,NULL,NULL,5.5005642449999996301,NULL,NULL,NULL,5.5005642449999996301,5.5,NULL,NULL,NULL,NULL,NULL,'model',NULL,'(idle)');
COMMIT;
