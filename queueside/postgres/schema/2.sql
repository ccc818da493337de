-- txgate.put and txgate.get. A back end only inserts rows that no gateway can see
-- yet, and deletes rows that no gateway waits for, so it never blocks one.

-- Copied from the config when a gateway starts. The patterns are for LIKE.
create table txgate.rights (role text not null, verb text not null, pattern text not null);
create table txgate.queues (pattern text not null, remote boolean not null, max_body bigint not null);

-- Why a put would now be refused. The queue '' stands for all.
create table txgate.refusals (queue text primary key, reason text not null);

-- What back ends have put, until a gateway moves it to its queue.
create table txgate.inbox (
    number      bigint generated always as identity primary key,
    xact        xid8 not null default pg_current_xact_id(),
    queue       text not null,
    message_id  bytea not null,
    sender      text not null,
    body        bytea not null,
    props       text[] not null, -- names and values in turn
    type        text not null,
    corr        text not null,
    reply_to    text not null,
    priority    smallint not null,
    delay       interval not null,
    ttl         interval not null,
    session     text not null,
    session_end boolean not null
) with (vacuum_truncate = off);
create index on txgate.inbox (queue, number);

create type txgate.message as (
    message_id text, sender text, body bytea, props json, type text, corr text, reply_to text,
    priority integer, session text, session_end boolean, topic text, committed timestamptz,
    origin text, reason text
);

-- The queues that SQL reads. Waiting says that one has more than is in ready.
create table txgate.outlets (
    queue    text primary key,
    prefetch integer not null,
    waiting  boolean not null default false
) with (vacuum_truncate = off);

-- The first messages of those queues, each a claim in the queue manager.
create table txgate.ready (
    queue   text not null,
    rank    smallint not null,
    number  bigint not null,
    weight  integer not null,
    session text,
    expires timestamptz not null,
    message txgate.message not null,
    primary key (queue, rank, number)
) with (vacuum_truncate = off);
create index on txgate.ready (queue, session, number) where session is not null;

-- The claims that have left ready, until a gateway settles or returns them.
create table txgate.taken (
    queue    text not null,
    number   bigint not null,
    consumed boolean not null,
    primary key (queue, number)
) with (vacuum_truncate = off);

-- Xmax is set on a row that an open transaction has taken, so such a transaction
-- can take more than one window.
create view txgate.windows as
    select queue, prefetch - free as room, waiting and 2 * free < prefetch as hungry
    from txgate.outlets o, lateral (
        select coalesce(sum(weight), 0) as free from txgate.ready r
        where r.queue = o.queue and r.xmax = 0 and r.expires > clock_timestamp()) f;

create function txgate.is_name(name text) returns boolean language sql immutable
    return octet_length(name) <= 256 and name ~ '^[A-Za-z0-9._-]+$';

-- The caller is the role that logged in, which no back end can change.
create function txgate.demand(wanted text, queue text) returns void language plpgsql stable as $$
begin
    if txgate.is_name(queue) is not true then
        raise invalid_parameter_value using message =
            'BAD_COMMAND: The queue name is not valid. Use up to 256 letters, digits, ".", "_" and "-".';
    end if;
    if not exists (select from txgate.rights r where r.role = session_user::text and r.verb = wanted and queue like r.pattern) then
        raise insufficient_privilege using message = format(
            'SECURITY_ERROR_%s_NOT_ALLOWED: Role %s may not %s on %s. Add the queue to sql.%2$s.%3$s in the gateway''s config.',
            upper(wanted), session_user, wanted, queue);
    end if;
end $$;

create function txgate.put(
    queue text, body bytea, props jsonb default null, type text default null, corr text default null,
    reply_to text default null, priority integer default 4, delay interval default null, ttl interval default null,
    session text default null, session_end boolean default false
) returns text language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    id bytea := substr(sha256(uuid_send(gen_random_uuid())), 1, 12);
    pairs text[] := '{}';
    body_limit bigint;
    problem text;
begin
    perform txgate.demand('put', queue);
    select min(q.max_body) into body_limit from txgate.queues q where put.queue like q.pattern having not bool_or(q.remote);
    if body_limit is null then
        raise undefined_object using message =
            format('NO_SUCH_QUEUE: The gateway has no queue %s of its own. Check the name, or add it to the config.', queue);
    end if;

    problem := case
        when body is null then 'The body is null. Give '''' for an empty one.'
        when jsonb_typeof(props) <> 'object' then 'props is not an object. Write it like {"name": "value"}.'
        when props ? '' or props @? 'strict $.* ? (@.type() == "object" || @.type() == "array" || @ == null)'
            then 'A property has no name, or is not a string, a number or a flag. Send it as a named string.'
        when priority not between 0 and 9 then 'The priority is out of range. Give 0 to 9.'
        -- In seconds, as a gateway reads them. Intervals compare by other lengths of a year.
        when least(extract(epoch from delay), extract(epoch from ttl)) < 0
            or greatest(extract(epoch from delay), extract(epoch from ttl)) > extract(epoch from interval '100 years')
            then 'delay or ttl is out of range. Give 0 to 100 years.'
        when not txgate.is_name(reply_to) then 'reply_to is not a queue name. Use up to 256 letters, digits, ".", "_" and "-".'
        when octet_length(session) not between 1 and 256 then 'The session name is not valid. Use 1 to 256 bytes.'
        when session_end and session is null then 'session_end needs a session. Name one.'
    end;
    if problem is not null then
        raise invalid_parameter_value using message = 'BAD_COMMAND: ' || problem;
    end if;
    if props is not null then
        pairs := array(select unnest(array[key, value]) from jsonb_each_text(props));
    end if;
    if octet_length(body) > body_limit then
        raise program_limit_exceeded using message =
            format('TOO_LARGE: A body from SQL has at most %s bytes. Split it, or send it in fragments over MQTT.', body_limit);
    end if;
    if octet_length(concat(type, corr, reply_to, session, array_to_string(pairs, ' '), ' ')) > 32768 then
        raise program_limit_exceeded using message = 'TOO_LARGE: The properties exceed 32768 bytes. Move some into the body.';
    end if;
    select r.reason into problem from txgate.refusals r where r.queue in (put.queue, '');
    if found then
        raise insufficient_resources using message = problem;
    end if;

    insert into txgate.inbox (queue, message_id, sender, body, props, type, corr, reply_to, priority, delay, ttl, session, session_end)
    values (queue, id, session_user, body, pairs, coalesce(type, ''), coalesce(corr, ''), coalesce(reply_to, ''),
        coalesce(priority, 4), coalesce(delay, '0'), coalesce(ttl, '0'), coalesce(session, ''), coalesce(session_end, false));
    return encode(id, 'hex');
end $$;

create function txgate.put(
    queue text, body text, props jsonb default null, type text default null, corr text default null,
    reply_to text default null, priority integer default 4, delay interval default null, ttl interval default null,
    session text default null, session_end boolean default false
) returns text language sql
    return txgate.put(queue, convert_to(body, 'UTF8'), props, type, corr, reply_to, priority, delay, ttl, session, session_end);

create function txgate.get(queue text, max integer default 1, wait interval default '0')
returns setof txgate.message language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    started timestamptz := clock_timestamp();
    -- At a stricter level the snapshot is fixed, so waiting would show nothing new.
    can_wait boolean := current_setting('transaction_isolation') in ('read committed', 'read uncommitted');
    wanted integer := max;
    got integer;
    last_put bigint;
    stalled_at timestamptz;
    stalled_version bigint;
    last_try boolean := false;
begin
    perform txgate.demand('get', queue);
    if (max > 0 and wait >= '0') is not true then
        raise invalid_parameter_value using message = 'BAD_COMMAND: max or wait is out of range. Give a max from 1, and a wait from 0.';
    end if;
    loop
        return query
            with chosen as materialized (
                select r.ctid as place from txgate.ready r
                where r.queue = get.queue and r.expires > clock_timestamp() and (r.session is null or not exists (
                    select from txgate.ready e where e.queue = r.queue and e.session = r.session and e.number < r.number))
                order by r.rank, r.number limit wanted for update of r skip locked),
            gone as (delete from txgate.ready r where r.ctid = any (array(select place from chosen)) returning r.*),
            noted as (insert into txgate.taken select g.queue, g.number, true from gone g)
            select (g.message).* from gone g order by g.rank, g.number;
        get diagnostics got = row_count;
        wanted := wanted - got;
        exit when wanted = 0 or got = 0 and (last_try or not can_wait);
        if got > 0 then
            last_try := false;
            stalled_at := null;
            continue;
        end if;

        -- What was committed before this call may still be on its way to ready.
        if last_put is null then
            select coalesce(max(i.number), 0) into last_put from txgate.inbox i
            where i.queue = get.queue and i.xact is distinct from pg_current_xact_id_if_assigned();
        end if;
        if exists (select from txgate.windows w where w.queue = get.queue and w.hungry) or exists (
            select from txgate.inbox i where i.queue = get.queue and i.number <= last_put
                and i.xact is distinct from pg_current_xact_id_if_assigned())
        then
            if stalled_at is null or stalled_version < (select max(l.version) from txgate.log l) then
                stalled_at := clock_timestamp();
                stalled_version := (select max(l.version) from txgate.log l);
            elsif clock_timestamp() > stalled_at + interval '5 seconds' then
                exit when wanted < max;
                raise object_not_in_prerequisite_state using message =
                    format('UNAVAILABLE: Queue %s has messages, but no gateway is running to hand them over. Start one.', queue);
            end if;
            perform pg_sleep(0.001);
        elsif wanted = max and clock_timestamp() < started + wait then
            perform pg_sleep(0.01);
        else
            last_try := true;
        end if;
    end loop;
end $$;

-- Any role may ask, and txgate.demand decides, so rights are given in one place.
revoke all on function txgate.is_name, txgate.demand from public;
grant usage on schema txgate to public;
