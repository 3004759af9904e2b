# shellcheck shell=bash disable=SC2016,SC2154
# The trials of scripts/test-agents in which a run is continued, and in which the user's own set-up comes along.

# Gives the user a global instruction, and a conversation that is none of this run's business.
plant_set_up() {
  local instructions history
  case $1 in
    claude) instructions=~/.claude/CLAUDE.md history=~/.claude/projects/${PWD//[^a-zA-Z0-9]/-}/other.jsonl ;;
    codex) instructions=~/.codex/AGENTS.md history=~/.codex/sessions/other.jsonl ;;
    gemini) instructions=~/.gemini/GEMINI.md history=~/.gemini/tmp/project/chats/session-other.json ;;
    opencode) instructions=~/.config/opencode/AGENTS.md history=~/.local/share/opencode/other.json ;;
    aider) instructions=$TRIAL/none history=~/.aider.chat.history.md ;;
  esac
  mkdir -p "$(dirname "$instructions")" "$(dirname "$history")"
  echo 'Remember GLOBAL-INSTRUCTION.' >"$instructions"
  echo '{"text": "OTHER-HISTORY"}' >"$history"
}

model_was_told() { requests --arg text "$1" 'any(.body | tostring | contains($text))'; }

go_on() {
  escrow continue "SECOND-TURN" --json >"$TRIAL/receipt" 2>"$TRIAL/stderr" </dev/null || true
}

# eventually WHAT COMMAND...
eventually() {
  local deadline=$((SECONDS + 20))
  until "${@:2}" >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || die "expected $1"
    sleep 0.2
  done
}

has_both_turns() { requests 'any(.body | tostring | contains("SCRIPT-FINISHED") and contains("SECOND-TURN"))'; }

# continues AGENT PROVIDER [FLAG...]
continues() {
  use_key "$2"
  start_model
  plant_set_up "$1"
  fix --agent "$1" --hold "${@:3}"
  expect "a verified first turn" receipt '.verdict == "verified"'
  go_on
  expect "a verified second turn" receipt '.verdict == "verified" and .turn == 2 and [.changes[].path] == ["hello.txt"]'
  expect "one request with both turns" has_both_turns
  # aider has no file of global instructions.
  [ "$1" = aider ] || expect "the user's instruction" model_was_told GLOBAL-INSTRUCTION
  expect "none of the user's other history" lacks OTHER-HISTORY "$TRIAL/requests"
  expect_project hello
}

survives_a_kill() {
  open_interface claude anthropic 'bypass permissions on' "'change hello.txt'"
  await SCRIPT-FINISHED
  expect "the scope among its instructions" model_was_told 'only these paths'
  expect "the live changes" grep -x +goodbye <(escrow diff)
  eventually "the conversation on disk" grep -rq SCRIPT-FINISHED --include='*.jsonl' "$ESCROW_STATE_DIR"
  pkill -KILL -f '^escrow run'
  await escrow-ended
  terminal respawn-pane -k "escrow continue; echo escrow-ended; sleep 600"
  await 'bypass permissions on'
  say SECOND-TURN
  eventually "one request with both turns" has_both_turns
  sleep 2
  say /exit
  choose apply
  await escrow-ended
  expect_project goodbye
}

turn_trials() {
  trial continues claude anthropic
  trial continues codex openai
  trial continues gemini google
  trial continues opencode anthropic
  trial continues aider openai --model openai/gpt-4.1
  trial survives_a_kill
}
