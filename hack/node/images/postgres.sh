# shellcheck shell=bash disable=SC2154 # images.sh sources this.
# Debian's PostgreSQL, for examples/fencing. Like the official image, it starts a new database with POSTGRES_PASSWORD.
add_shell
home=$(printf '%s\n' /usr/lib/postgresql/* | sort -V | tail -n 1)
programs=("$home"/bin/{postgres,initdb,psql,pg_isready} "$home"/lib/{plpgsql,dict_snowball}.so)
cp -R --parents "${programs[@]}" "/usr/share/postgresql/${home##*/}" "$rootfs"
add_libraries "${programs[@]}"
install -d "$rootfs/etc"
printf 'root:x:0:0::/:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\n' >"$rootfs/etc/passwd"
cat >"$rootfs/bin/start-postgres" <<END
#!/bin/sh -e
echo "\$POSTGRES_PASSWORD" >/tmp/password
su postgres -c '$home/bin/initdb --pgdata /tmp/data --auth scram-sha-256 --pwfile /tmp/password --no-locale --no-sync'
echo 'host all all all scram-sha-256' >>/tmp/data/pg_hba.conf
exec su postgres -c 'exec $home/bin/postgres -D /tmp/data -h 0.0.0.0 -k /tmp'
END
chmod +x "$rootfs/bin/start-postgres"
pack "docker.io/library/$(grep -oP 'image: \Kpostgres:.*' "$root/examples/fencing/postgres.yaml")" --env "PATH=$home/bin:/bin" --cmd start-postgres
