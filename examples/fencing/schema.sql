-- The highest token that has written under each lock.
CREATE TABLE IF NOT EXISTS fences (lock text PRIMARY KEY, token bigint NOT NULL);

-- Call this first in each transaction that a lock protects. The fence's row stays locked until
-- the commit, so a newer holder cannot write between the check and the stale holder's own write.
CREATE OR REPLACE FUNCTION fence(lock_name text, offered bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO fences VALUES (lock_name, offered)
    ON CONFLICT (lock) DO UPDATE SET token = offered WHERE fences.token <= offered;
  IF NOT FOUND THEN
    RAISE EXCEPTION 'stale fencing token % for lock %', offered, lock_name;
  END IF;
END $$;

CREATE TABLE IF NOT EXISTS ledger (entry text NOT NULL);
