#!/bin/bash
# Uploads a CSV, analyses it in four cells, and saves a chart and a workbook in this folder.
# Usage: scripts/run -- docs/examples/analysis.sh
set -euo pipefail

api() {
    curl -sS --fail-with-body -H "Authorization: Bearer $MAYFLY_TOKEN" "$MAYFLY_URL/v1/$1" "${@:2}"
}

cell() {
    jq -n --arg code "$1" '{code: $code, artifacts: true}' |
        api "$session/exec" -H 'Accept: application/json' -d @- |
        jq -e 'if .exit_code == 0 then . else halt_error end'
}

session=sessions/$(api sessions -d '{"image": "python-ds", "size": "tiny"}' | jq -r .id)
trap 'api "$session" -X DELETE' EXIT

printf 'region,units\nnorth,10\nsouth,5\nnorth,7\n' | api "$session/files/sales.csv" -T -

cell 'import pandas as pd
sales = pd.read_csv("sales.csv")' >/dev/null

cell 'totals = sales.groupby("region").sum()
totals' | jq -r '.results[0] | ."text/plain", ."text/html"'

cell 'totals.plot.bar(title="Units by region", rot=0);' |
    jq -r '.results[0]."image/png"' | base64 -d >chart.png

cell 'totals.to_excel("totals.xlsx")' | jq -c .artifacts
api "$session/files/totals.xlsx" -o totals.xlsx
