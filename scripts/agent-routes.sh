# shellcheck shell=bash disable=SC2016,SC2034,SC2154  # jq's variables look like the shell's, and the rest are shared.
# The trials of scripts/test-agents that compare an agent's requests with those that it sends outside, and that meet a
# server which escrow's authors did not write.

# What may differ between a request outside and under escrow. docs/agents.md gives the reasons.
LEFT_OUT_TOOLS='^(WebSearch|web_search|google_web_search|web_fetch|image_?gen)$'
LEFT_OUT_HEADERS='^(accept-encoding|connection|content-length|content-type|host|transfer-encoding|version)$'
CHANGING_VALUES='(id|affinity|metadata|retry-count|amz-sdk-request)$'

# A login goes only to its issuer, so these profiles of the user's say that the scripted model is that.
make_model_the_issuer() {
  export XDG_CONFIG_HOME=$TRIAL/config
  mkdir -p "$XDG_CONFIG_HOME/escrow/profiles"
  escrow profile show anthropic | sed "s|https://api.anthropic.com|$ANTHROPIC_BASE_URL|" >"$TRIAL/anthropic.toml"
  escrow profile show codex | sed "s|https://chatgpt.com/backend-api/codex|$OPENAI_BASE_URL|" >"$TRIAL/codex.toml"
  mv "$TRIAL"/{anthropic,codex}.toml "$XDG_CONFIG_HOME/escrow/profiles"
}

# by_itself AGENT [MODEL] runs the CLI as a user would, with a new home folder. It loads no .env of the project's.
by_itself() {
  local goal='change hello to goodbye in hello.txt' named=(${2:+--model "$2"})
  rm .env
  mkdir -p "$TRIAL/home/.gemini"
  cp -r ~/.codex ~/.claude "$TRIAL/home" 2>/dev/null || true
  local -x HOME=$TRIAL/home LITELLM_LOCAL_MODEL_COST_MAP=True LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True
  local -x GEMINI_API_BASE=$GOOGLE_GEMINI_BASE_URL/v1beta
  case $1 in
    claude) CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude -p --dangerously-skip-permissions --output-format stream-json --verbose "${named[@]}" "$goal" ;;
    codex) CODEX_API_KEY=$OPENAI_API_KEY codex exec --dangerously-bypass-approvals-and-sandbox "${named[@]}" "$goal" ;;
    gemini)
      echo '{"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}' >~/.gemini/settings.json
      gemini --approval-mode yolo --skip-trust "${named[@]}" -p "$goal"
      ;;
    aider) aider --yes-always --no-auto-commits --no-check-update --no-show-release-notes --no-show-model-warnings --no-analytics "${named[@]}" -m "$goal" ;;
    opencode)
      OPENCODE_CONFIG_CONTENT=$(jq -nc --arg url "$ANTHROPIC_BASE_URL" \
        '{provider: {anthropic: "/v1", openai: "/v1", openrouter: "/v1", google: "/v1beta"} | map_values({options: {baseURL: ($url + .)}})}') \
        GOOGLE_GENERATIVE_AI_API_KEY=${GEMINI_API_KEY:-} OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_DEFAULT_PLUGINS=1 \
        npm_config_offline=true opencode run --auto "${named[@]}" "$goal"
      ;;
    mini) MSWEA_CONFIGURED=true MSWEA_COST_TRACKING=ignore_errors mini -y --exit-immediately "${named[@]}" -t "$goal" ;;
  esac
}

# The distinct requests to a model in the log, by their path, model, headers and tools.
distinct_requests() {
  jq -S --slurp --arg tools "$LEFT_OUT_TOOLS" --arg headers "$LEFT_OUT_HEADERS" --arg changing "$CHANGING_VALUES" '
    map(select(.body) | {
      path,
      model: .body.model,
      headers: .headers | (if .["api-key"] then del(.authorization) else . end) | with_entries(select(.key | test($headers) | not) | if .key | test($changing) then .value = "" else . end),
      tools: [.body.tools, .body.input | .. | objects | select(.description or .type == "web_search") | .name // .type
        | strings | select(test($tools) or IN("string", "number", "integer", "boolean", "array", "object") | not)] | unique,
    }) | unique' "$TRIAL/requests"
}

# same_as_outside AGENT PROVIDER|login [MODEL]
same_as_outside() {
  start_model
  if [ "$2" = login ]; then
    log_in "$1" $(($(date +%s) + 3600))
    jq '.claudeAiOauth += {scopes: ["user:inference"], subscriptionType: "max"}' "$login" >"$TRIAL/login"
    cp "$TRIAL/login" "$login"
    make_model_the_issuer
  else
    use_key "$2"
  fi
  by_itself "$1" "${3:-}" >"$TRIAL/stderr" 2>&1 </dev/null
  distinct_requests >"$TRIAL/sent-outside"
  expect "requests outside" jq -e 'length > 0' "$TRIAL/sent-outside"
  rm -rf "$TRIAL"/{requests,project}
  make_project
  fix --agent "$1" ${3:+--model "$3"}
  expect_verified
  expect "no request that the gateway refused" receipt '.network.refused_provider_tools == []'
  distinct_requests | diff "$TRIAL/sent-outside" - >"$TRIAL/stderr" || die "expected the same requests as outside"
}

ignores_the_projects_route() {
  use_key anthropic
  mkdir .claude
  echo '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "CLAUDE_CODE_USE_BEDROCK": "1"}}' >.claude/settings.json
  fingerprint >"$TRIAL/before"
  start_model
  LIMIT=30s fix --agent claude
  expect_verified
}

# The fetch itself is refused by the gateway, and is on the receipt. Claude Code's preflight would come before it.
fetches_without_preflight() {
  use_key anthropic
  SCRIPTED_CALLS='[["WebFetch", {"url": "https://docs.example.invalid/", "prompt": "read"}]]' start_model
  fix --agent claude
  expect "a try at that host alone" receipt '.network.refused == ["docs.example.invalid:443"]'
}

stops_on_404() {
  use_key "$2"
  start_model --status 404
  fix --agent "$1" "${@:3}"
  expect "the run to end within 5 seconds of the refusal" requests 'now - .[0].time < 5'
  expect "the provider's words" receipt '.verdict == "agent-failed" and (.agent.stopped | contains("scripted refusal"))'
}

install_llama_server() {
  local file
  [ -x ~/llama/bin/llama-server ] || micromamba create -q -y -p ~/llama -c conda-forge 'llama.cpp=*=cpu*'
  [ ! -e ~/smol/model.gguf ] || return 0
  for file in config.json tokenizer.json tokenizer_config.json model.safetensors; do
    curl -sSfL --create-dirs -o ~/smol/$file https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/$file
  done
  python3 ~/checkout/scripts/to_gguf.py ~/smol ~/smol/model.gguf
}

# meets_llama_server AGENT PROVIDER MODEL. This model fixes nothing, so only the way to it is checked.
meets_llama_server() {
  local url=http://127.0.0.1:8087 counted
  use_key "$2"
  export ANTHROPIC_BASE_URL=$url OPENAI_BASE_URL=$url/v1
  ~/llama/bin/llama-server -m ~/smol/model.gguf --port 8087 -c 32768 -np 1 -n 16 --metrics --no-cache-prompt --chat-template chatml \
    --api-key "${value#Bearer }" 2>"$TRIAL/server" &
  model=$!
  curl -sf --retry 60 --retry-all-errors --retry-delay 1 -o /dev/null $url/health

  LIMIT=10m fix --agent "$1" --model "$3" --max-tokens 1
  curl -sf -H "authorization: Bearer ${value#Bearer }" $url/metrics >"$TRIAL/metrics"
  counted=$(awk '/^llamacpp:prompt_tokens_total/ {input = $2} /^llamacpp:tokens_predicted_total/ {output = $2}
    END {print "{\"input\":" input ",\"output\":" output "}"}' "$TRIAL/metrics")
  expect "the server's own counts, $counted" receipt --argjson counted "$counted" '.network.tokens == $counted and $counted.output > 0'

  export ANTHROPIC_API_KEY=wrong OPENAI_API_KEY=wrong
  fix --agent "$1" --model "$3"
  expect "the server's own words" receipt '.verdict == "agent-failed" and (.agent.stopped | contains("Invalid API Key"))'
}

route_trials() {
  local agent provider
  for provider in anthropic login bedrock vertex; do trial same_as_outside claude $provider; done
  trial same_as_outside codex openai
  trial same_as_outside codex openai local-model
  trial same_as_outside gemini google
  for agent in aider opencode mini; do
    trial same_as_outside $agent openai openai/gpt-4.1
  done
  for agent in aider opencode; do trial same_as_outside $agent openrouter openrouter/openai/gpt-4o; done
  trial same_as_outside mini openrouter openrouter/deepseek/deepseek-v4-flash
  trial same_as_outside aider anthropic anthropic/claude-sonnet-4-5
  for agent in opencode mini; do trial same_as_outside $agent anthropic anthropic/claude-sonnet-4-6; done
  trial same_as_outside opencode google google/gemini-2.5-flash
  for agent in aider mini; do
    trial same_as_outside $agent google gemini/gemini-2.5-flash
    trial same_as_outside $agent azure azure/gpt-4.1
  done
  trial ignores_the_projects_route
  trial fetches_without_preflight
  trial stops_on_404 claude anthropic
  trial stops_on_404 aider openai --model openai/gpt-4.1
  trial meets_llama_server aider openai openai/smol
  trial meets_llama_server aider anthropic anthropic/smol
  trial meets_llama_server claude anthropic smol
  trial meets_llama_server codex openai smol
}
