#!/bin/sh
# record.sh OPWATCH NAME: has a released opwatch watch the toy project, and writes its database to NAME.sql
# and what its API said to NAME.json.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
opwatch=$(realpath "$1")
name=$2
work=$(mktemp -d)
chmod 755 "$work"
cd "$work"
sh "$here/project.sh"

python3 -c '
import http.server
class Chat(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 17879), Chat).serve_forever()' 2>/dev/null &
chat=$!
token=$("$opwatch" token create --data data --scope admin --name maintainer)
TOY_SLACK=http://127.0.0.1:17879/ "$opwatch" up --data data --listen 127.0.0.1:17878 &
server=$!
trap 'kill "$chat" "$server"; wait; rm -rf "$work"' EXIT

api=http://127.0.0.1:17878/api/v1/projects/toy
post() {
    curl --silent --fail --output /dev/null --header "Authorization: Bearer $token" --json "$2" "$api/$1"
}
settle() {
    sleep 5
    until curl --silent "$api" | grep -q '"jobs":0,'; do
        kill -0 "$server"
        sleep 1
    done
}

settle
git -C repo branch --force main released
settle
post regressions/2/triage '{"triage": "acknowledged", "bug": "#77", "comment": "Looking."}'
# The first setup then has results that the second lacks.
printf 'add r2\t01\n' >>corpus/cases.tsv
settle
post inquiries '{"asm": "neg r1"}'
settle
post inquiries/1/bisect '{}'
post gates '{"commit": "request"}'
settle
post gates/1/accept '{}'
settle

for path in 'regressions?state=all' regressions/1 regressions/2 regressions/3 regressions/2/cases regressions/3/cases \
    opcodes/add/history opcodes/sub/history inquiries/1 gates/1 deliveries; do
    printf '["/%s", %s]\n' "$path" "$(curl --silent --fail "$api/$path")"
done | sed "s|$work/||g" >"$here/$name.json"
pg_dump --host "$(sed -n 5p data/postgres/cluster/postmaster.pid)" --username opwatch --no-owner --inserts postgres |
    grep -v -e '^--' -e '^$' -e '^\\.*restrict' | sed "s/'$(hostname)'/'worker'/g" >"$here/$name.sql"
