-- CREATE ... IF NOT EXISTS can fail when two sessions run it at once.
SELECT pg_advisory_xact_lock(1819239275, 1);

CREATE SEQUENCE IF NOT EXISTS public.lock_fence;

-- Each draw from the sequence also writes a row here, which makes it durable.
CREATE TABLE IF NOT EXISTS public.lock_fence_writes (
    slot  integer PRIMARY KEY,
    fence bigint NOT NULL
);

CREATE TABLE IF NOT EXISTS public.lock_jobs (
    prefix bytea,
    job    bytea,
    record bytea NOT NULL,
    PRIMARY KEY (prefix, job)
);
