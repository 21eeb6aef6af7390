#!/bin/bash
# ptop's history in a real MariaDB server, on a private socket, with outages in mid-run.
# shellcheck disable=SC2317 # `eventually` calls the functions
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"

socket=$work/mysql.sock
url="mysql://ptop@localhost/ptop?socket=$socket"
sql() { MYSQL_PWD='' mariadb --no-defaults --socket="$socket" --user=root --default-character-set=utf8mb4 -NBre "$1"; }
small=(--no-defaults --user="$(id -un)" --datadir="$work/data" --innodb-log-file-size=4M)
start_server() {
	PATH=$PATH:/usr/sbin mariadbd "${small[@]}" --socket="$socket" --skip-networking 2>>server.log &
	server=$!
	eventually 60 "the server starts" sql 'SELECT 1'
}
stop_server() { kill "-$1" "$server" && wait "$server" 2>/dev/null; }
stored_over() { (($(sql 'SELECT COUNT(*) FROM ptop.ptop_energy') > $1)); }
recorded_over() { (($(wc -l <"$1") > $2)); }

mariadb-install-db "${small[@]}" --auth-root-authentication-method=normal --skip-test-db >install.log 2>&1
start_server
sql "CREATE USER ptop@localhost IDENTIFIED BY 's3cret'; GRANT CREATE, SELECT, INSERT ON ptop.* TO ptop@localhost"

seeker ptop --count 1 --db "$url" 2>refused
same "there is no default password" "$?:$(grep -c 'Access denied' refused)" 1:1
seeker ptop --count 1 --db "${url/ptop@/ptop:hunter2@}" 2>refused
same "a wrong password is not repeated" "$?:$(grep -c hunter2 refused)" 1:0
export MYSQL_PWD=s3cret

name="');--\\🔋"
bash -c 'printf %s "$1" >/proc/self/comm; while sleep 0.02; do :; done' - "$name" &
odd=$!
seeker ptop 0.1 --db "$url" -o rows.jsonl 2>notes &
ptop=$!
eventually 20 "the schema is made and rows arrive" stored_over 0
stop_server KILL
eventually 20 "the outage is reported" grep -q 'database is away' notes
eventually 20 "sampling goes on" recorded_over rows.jsonl $(($(wc -l <rows.jsonl) + 20))
start_server
eventually 20 "the return is reported" grep -q 'database is back' notes
kill $ptop && wait $ptop
same "ptop's exit status" $? 0
same "every row is stored once" "$(sql 'SELECT COUNT(*) FROM ptop.ptop_energy')" "$(wc -l <rows.jsonl)"
within "with its energy" "$(sql 'SELECT SUM(total_j) FROM ptop.ptop_energy') / $(jq -s 'map(.total_j) | add' rows.jsonl)" 0.9999 1.0001
same "a name stays text" "$(sql "SELECT name FROM ptop.ptop_energy WHERE pid = $odd ORDER BY time_ns DESC LIMIT 1")" "${name/\\/\\\\}"

sql 'TRUNCATE ptop.ptop_energy'
seeker ptop 0.1 --db "$url" --db-buffer 10 -o rows.jsonl 2>notes &
ptop=$!
eventually 20 "rows arrive again" stored_over 0
stop_server TERM
eventually 20 "a full buffer is reported" grep -q 'dropping samples' notes
start_server
kill $ptop && wait $ptop
same "losing rows is a failure" $? 1
lost=$(sed -n 's/^seeker: \([0-9]*\) rows never reached.*/\1/p' notes)
same "the loss is counted exactly" "$(sql "SELECT COUNT(*) + $lost FROM ptop.ptop_energy")" "$(wc -l <rows.jsonl)"

sql 'INSERT INTO ptop.ptop_schema VALUES (2)'
seeker ptop --count 1 --db "$url" 2>refused
same "a later schema is refused" "$?:$(grep -c 'version 2' refused)" 1:1
finish
