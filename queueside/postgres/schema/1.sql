-- The queue manager's records. They are opaque to SQL.
create table txgate.records (
    key      bytea primary key, -- of a long key, its start and a hash
    long_key bytea,
    checksum bigint not null,
    value    bytea not null
) with (vacuum_truncate = off, autovacuum_vacuum_cost_delay = 0);
alter table txgate.records alter value set storage external;

-- One row for each recent group that wrote. It is never empty.
create table txgate.log (
    version bigint primary key,
    nonce   bigint not null,  -- tells its writer that the commit was its own
    kept    boolean not null, -- its writer kept the lock afterwards
    used    bigint not null,  -- the bytes of all records after it
    changes bytea not null
) with (vacuum_truncate = off, autovacuum_vacuum_cost_delay = 0);
alter table txgate.log alter changes set storage external;
insert into txgate.log values (0, 0, false, 0, '');
