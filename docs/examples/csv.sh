#!/bin/bash
# Uploads a CSV, runs Python over it, and downloads the result, with curl alone.
# Try it: scripts/run -- docs/examples/csv.sh
set -euo pipefail

api() {
    curl -sSN -H "Authorization: Bearer $MAYFLY_TOKEN" "$MAYFLY_URL/v1/$1" "${@:2}"
}

session=$(api sessions --fail-with-body -d '{"image": "python"}')
id=$(jq -r .id <<<"$session")
echo "started from: $(jq -r .start.path <<<"$session")"

printf 'region,amount\nnorth,10\nsouth,5\nnorth,7\n' |
    api "sessions/$id/files/sales.csv" --fail-with-body -T -

code='
import collections, csv
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[row["region"]] += int(row["amount"])
print(f"{len(totals)} regions")
with open("totals.csv", "w") as result:
    csv.writer(result, lineterminator="\n").writerows(totals.items())
'
api "sessions/$id/exec" --fail-with-body -d "$(jq -n --arg code "$code" '{$code}')"

api "sessions/$id/files/totals.csv" --fail-with-body

api "sessions/$id" --fail-with-body -X DELETE
api "sessions/$id/exec" -d '{"command": "true"}' -o /dev/null -w 'after the delete: %{http_code}\n'
