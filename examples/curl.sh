#!/usr/bin/env bash
# The HTTP API from a shell. Start a gateway with `npm start`, then run `bash examples/curl.sh`.
set -euo pipefail

url=${TOPICMUX_URL:-http://127.0.0.1:4884}
key=${TOPICMUX_KEY:-$(cat data/admin.key)}
# Names of its own, so that the script deletes nothing else and can be run again.
shop=example-$(date +%s)-$$

api() {
  local path=$1
  shift
  curl --silent --show-error --fail-with-body --globoff -H "Authorization: Bearer $key" "$@" "$url$path"
  echo
}

echo '# Publish one message'
api "/v1/topics/$shop.notes/messages" -d hello

echo '# Publish a batch, a message to a line'
api /v1/messages -H 'Content-Type: application/x-ndjson' --data-binary @- <<EOF
{"topic": "$shop.orders.1", "data": {"amount": 40}}
{"topic": "$shop.orders.2", "data": {"amount": 250}}
EOF

echo '# Read one topic'
api "/v1/topics/$shop.notes/messages"

echo '# Read by pattern, with a filter'
api /v1/messages --get --data-urlencode "topics=$shop.orders.*" --data-urlencode 'filter=data.amount > 100'

echo '# Seal a topic, then stream it: the stream ends after its last message'
api "/v1/topics/$shop.notes/messages?final=true" -d goodbye
api "/v1/topics/$shop.notes/messages?from=earliest" --no-buffer -H 'Accept: text/event-stream'

echo '# Delete it all, and wait until it is in no file'
receipt=$(api "/v1/topics?match=$shop.**&erase=now" -X DELETE)
id=$(sed -E 's/.*"id":"([^"]+)".*/\1/' <<<"$receipt")
api "/v1/deletions/$id?wait=60s"
