#!/bin/sh
# Plays one turn of Claude Code under AIP's hooks: turn.sh PROMPT COMMAND...
# It prints why the agent would be sent back to work, if it would.
set -eu
prompt=$1
shift

event() {
    python3 -c 'import json, sys; print(json.dumps({"hook_event_name": sys.argv[1], "prompt": sys.argv[2]}))' \
        "$1" "$prompt" | aip hook run claude
}
event UserPromptSubmit > /dev/null
"$@"
event Stop | python3 -c 'import json, sys; print(json.load(sys.stdin).get("reason", ""))'
