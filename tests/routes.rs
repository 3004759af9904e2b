//! A credential goes only where the agent would send it outside. Stand-ins take the places of the agents' programs.

use crate::common::server::{Server, respond};
use crate::common::{PATH, Ran, World};
use crate::gateway::{KEY, USAGE, is_cut_off};
use serde_json::json;

/// It prints its arguments and variables, and posts to `$CALL` at the gateway if that is set.
const STAND_IN: &str = r#"#!/usr/bin/python3
import os, sys, urllib.request
print(sys.argv, dict(os.environ))
for path in os.environ.get("CALL", "").split():
    try: print(urllib.request.urlopen("http://127.0.0.1:47100" + path, b"{}").read())
    except OSError as error: print(error)
"#;
const CLAUDE_LOGIN: &str =
    r#"{"claudeAiOauth": {"accessToken": "sk-made-up-login-token", "subscriptionType": "max"}}"#;
const CODEX_LOGIN: &str =
    r#"{"tokens": {"access_token": "sk-made-up-login-token", "account_id": "mine"}}"#;

/// `files` lie in the home folder.
fn world(files: &[(&str, &str)], variables: &[(&str, &str)]) -> World {
    let mut world = World::new();
    for name in ["claude", "codex", "gemini", "aider", "opencode", "mini"] {
        world.write(format!("../bin/{name}"), STAND_IN);
    }
    world.set("PATH", format!("{}/bin:{PATH}", world.home.display()));
    for (path, text) in files {
        world.write(world.home.join(path), text);
    }
    for (name, value) in variables {
        world.set(name, value);
    }
    world
}

fn fix(world: &World, flags: &str) -> Ran {
    let line = format!("fix g --scope . --probe true --json --agent {flags}");
    Ran::of(
        world
            .command(&world.binary)
            .args(shlex::split(&line).unwrap()),
    )
}

/// The preview sends nothing.
fn route(world: &World, agent: &str) -> String {
    fix(world, agent).exits(0).json()["routes"][0]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_login_goes_only_to_its_issuer() {
    let other = Server::saying(200, USAGE);
    let url = other.url();
    let codex = world(
        &[(".codex/auth.json", CODEX_LOGIN)],
        &[("OPENAI_BASE_URL", &url), ("OPENAI_API_KEY", KEY)],
    );
    let chosen = route(&codex, "codex");
    assert!(
        chosen.contains("(chatgpt.com:443), with the login in"),
        "{chosen}"
    );
    codex.write(
        "../.codex/config.toml",
        format!("openai_base_url = '{url}'"),
    );
    fix(&codex, "codex --run --env CALL=/v1/responses")
        .exits(3)
        .says("only to its issuer");

    let settings = json!({"env": {"ANTHROPIC_BASE_URL": url}}).to_string();
    let claude = world(
        &[
            (".claude/.credentials.json", CLAUDE_LOGIN),
            (".claude/settings.json", &settings),
        ],
        &[],
    );
    fix(&claude, "claude --run --env CALL=/v1/messages")
        .exits(3)
        .says("only to its issuer");
    assert_eq!(other.requests().len(), 0);
}

#[test]
fn a_route_that_cannot_be_followed_never_falls_back_to_another_account() {
    let login = [(".claude/.credentials.json", CLAUDE_LOGIN)];
    for (variable, cause) in [
        ("CLAUDE_CODE_USE_BEDROCK", "AWS_BEARER_TOKEN_BEDROCK"),
        ("CLAUDE_CODE_USE_FOUNDRY", "no such route"),
        ("CLAUDE_CODE_USE_VERTEX", "CLOUD_ML_REGION"),
    ] {
        fix(
            &world(&login, &[(variable, "1"), ("ANTHROPIC_API_KEY", KEY)]),
            "claude",
        )
        .exits(3)
        .says(cause);
        assert!(route(&world(&login, &[(variable, "0")]), "claude").contains("api.anthropic.com"));
    }
    let keys = [
        ("OPENAI_API_KEY", KEY),
        ("GEMINI_API_KEY", KEY),
        ("ANTHROPIC_API_KEY", KEY),
    ];
    for (agent, file, text) in [
        (
            "claude",
            ".claude/settings.json",
            "{\"env\": {\"ANTHROPIC_BASE_URL\"",
        ),
        ("codex", ".codex/config.toml", "model_provider = 'ollama'"),
        (
            "codex",
            ".codex/config.toml",
            "model_provider = 'work'\n[model_providers.work]\nenv_key = 'OPENAI_API_KEY'",
        ),
        (
            "gemini",
            ".gemini/settings.json",
            r#"{"security": {"auth": {"selectedType": "vertex-ai"}}}"#,
        ),
        (
            "opencode",
            ".local/share/opencode/auth.json",
            r#"{"anthropic": {"type": "oauth"}}"#,
        ),
    ] {
        fix(&world(&[(file, text)], &keys), agent)
            .exits(3)
            .says("nothing was sent")
            .never_says(KEY);
    }
}

#[test]
fn claude_follows_the_users_settings_and_not_the_projects() {
    let company = Server::saying(200, USAGE);
    let other = Server::saying(200, USAGE);
    let env = json!({"ANTHROPIC_BASE_URL": company.url(), "ANTHROPIC_AUTH_TOKEN": "company-token-1", "ANTHROPIC_CUSTOM_HEADERS": "x-team: secret-team-name"});
    let world = world(
        &[
            (".claude/.credentials.json", CLAUDE_LOGIN),
            (
                ".claude/settings.json",
                &json!({"env": env, "model": "from-file"}).to_string(),
            ),
        ],
        &[
            ("ANTHROPIC_API_KEY", KEY),
            ("ANTHROPIC_MODEL", "from-variable"),
        ],
    );
    world.write(
        ".claude/settings.json",
        json!({"env": {"ANTHROPIC_BASE_URL": other.url()}, "apiKeyHelper": "touch ~/ran"})
            .to_string(),
    );
    let ran =
        fix(&world, "claude --run --env CALL=/v1/messages").says("'--model', 'from-variable'");
    let ran = ran
        .never_says("company-token-1")
        .never_says("secret-team-name")
        .never_says(KEY);
    assert_eq!(ran.json()["agent"]["route"]["model"], "from-variable");
    for header in [
        &format!("x-api-key: {KEY}"),
        "authorization: Bearer company-token-1",
        "x-team: secret-team-name",
    ] {
        assert!(company.requests()[0].contains(header), "{header}");
    }
    assert!(other.requests().is_empty() && !world.has("../ran"));
}

#[test]
fn claude_is_told_its_subscription() {
    let world = world(&[(".claude/.credentials.json", CLAUDE_LOGIN)], &[]);
    let ran = fix(&world, "claude --run").says(r#""CLAUDE_CODE_SUBSCRIPTION_TYPE":"max""#);
    ran.says("the login in")
        .says("skipWebFetchPreflight")
        .never_says("made-up-login");
}

#[test]
fn a_key_from_a_command_is_renewed_when_it_is_refused() {
    let model = Server::start(|request, stream| {
        respond(
            stream,
            if request.contains("made-up-token-1") {
                401
            } else {
                200
            },
            USAGE,
        )
    });
    let helper =
        json!({"apiKeyHelper": "echo >> calls; echo made-up-token-$(wc -l < calls)"}).to_string();
    let mut world = world(
        &[(".claude/settings.json", &helper)],
        &[("ANTHROPIC_BASE_URL", &model.url())],
    );
    assert!(route(&world, "claude").contains("a key from the command") && !world.has("../calls"));
    fix(
        &world,
        "claude --run --env 'CALL=/v1/messages /v1/messages'",
    )
    .is("already-satisfied")
    .never_says("made-up-token");
    assert_eq!(
        (model.requests().len(), world.read("../calls").len()),
        (3, 2)
    );

    world.set("ANTHROPIC_API_KEY_COMMAND", "exit 9");
    fix(&world, "claude --run")
        .is("agent-failed")
        .says("ANTHROPIC_API_KEY_COMMAND failed");
}

#[test]
fn codex_follows_a_provider_of_the_users_own() {
    let model = Server::saying(200, USAGE);
    let config = format!(
        "model = 'deployed'\nmodel_provider = 'azure'\n[model_providers.azure]\nbase_url = '{}/openai'\nenv_key = 'WORK_KEY'\n\
         query_params = {{ api-version = '2025-04-01' }}\nenv_http_headers = {{ x-team = 'TEAM' }}",
        model.url()
    );
    let mut world = world(
        &[
            (".codex/auth.json", CODEX_LOGIN),
            (".codex/config.toml", &config),
        ],
        &[("WORK_KEY", KEY), ("TEAM", "a")],
    );
    fix(
        &world,
        "codex --run --env CALL=/v1/responses --env WORK_KEY",
    )
    .says("'--model', 'deployed'")
    .never_says(KEY);
    let request = &model.requests()[0];
    assert!(
        request.starts_with("POST /openai/responses?api-version=2025-04-01 "),
        "{request}"
    );
    assert!(request.contains(KEY) && request.contains("x-team: a") && !request.contains("login"));

    world.sh("rm ../.codex/config.toml");
    world.set("CODEX_API_KEY", KEY);
    assert!(route(&world, "codex").contains("(api.openai.com:443), with the key in CODEX_API_KEY"));
}

#[test]
fn a_workspace_that_is_bound_to_a_region_gets_no_request() {
    for (origin, verdict, requests) in [
        ("NO_CONSTRAINT", "already-satisfied", 2),
        ("https://eu.example.invalid", "agent-failed", 1),
    ] {
        let accounts = json!({"accounts": [{"id": "other", "account_routing_override": "us"}, {"id": "mine", "workspace_backend_origin": origin}]}).to_string();
        let issuer = Server::start(move |request, stream| {
            respond(
                stream,
                200,
                if request.starts_with("GET /backend-api/wham/") {
                    &accounts
                } else {
                    USAGE
                },
            )
        });
        let profile = include_str!("../sandbox-profiles/codex.toml").replace(
            "https://chatgpt.com/backend-api",
            &(issuer.url() + "/backend-api"),
        );
        let world = world(
            &[
                (".codex/auth.json", CODEX_LOGIN),
                (".config/escrow/profiles/codex.toml", &profile),
            ],
            &[],
        );
        fix(&world, "codex --run --env CALL=/v1/responses").is(verdict);
        assert_eq!(issuer.requests().len(), requests);
    }
}

#[test]
fn no_model_is_made_up_and_an_unknown_prefix_is_an_error() {
    let keys = [("GEMINI_API_KEY", KEY), ("OPENROUTER_API_KEY", KEY)];
    for agent in ["aider", "mini", "opencode"] {
        let world = world(&[], &keys);
        fix(&world, agent).exits(3).says("add --model");
        fix(&world, &format!("{agent} --model groq/a"))
            .exits(3)
            .says("prefix groq/");
        assert!(
            route(&world, &format!("{agent} --model openrouter/a/b")).contains("openrouter.ai:443")
        );
    }
    for (agent, file, text) in [
        ("aider", ".aider.conf.yml", "# mine\nmodel: gemini/own\n"),
        (
            "mini",
            ".config/mini-swe-agent/.env",
            "MSWEA_MODEL_NAME='gemini/own'\n",
        ),
        (
            "opencode",
            ".config/opencode/opencode.jsonc",
            "{\n// mine\n\"model\": \"google/own\",\n}",
        ),
        (
            "gemini",
            ".gemini/settings.json",
            "\u{feff}{\"model\": {\"name\": \"own\"}}\r\n",
        ),
    ] {
        assert!(
            route(&world(&[(file, text)], &keys), agent).contains("own at google"),
            "{agent}"
        );
    }
}

#[test]
fn bedrock_and_vertex_get_the_users_token_for_the_users_project() {
    if !is_cut_off("routes::bedrock_and_vertex_get_the_users_token_for_the_users_project") {
        return;
    }
    // This is `{"input_tokens":12}`, as Bedrock wraps each event.
    let model = Server::saying(200, r#"{"bytes":"eyJpbnB1dF90b2tlbnMiOjEyfQ=="}"#);
    let url = model.url();
    let mut bedrock = world(
        &[],
        &[
            ("CLAUDE_CODE_USE_BEDROCK", "1"),
            ("AWS_REGION", "eu-west-1"),
            ("AWS_BEARER_TOKEN_BEDROCK", KEY),
        ],
    );
    assert!(route(&bedrock, "claude").contains("bedrock-runtime.eu-west-1.amazonaws.com:443"));
    bedrock.set("ANTHROPIC_BEDROCK_BASE_URL", &url);
    let ran = fix(
        &bedrock,
        "claude --run --env CALL=/model/eu.a-v1:0/invoke-with-response-stream",
    )
    .never_says(KEY);
    assert_eq!(ran.json()["network"]["tokens"]["input"], 12);

    let mut vertex = world(
        &[("bin/gcloud", &format!("#!/bin/sh\necho {KEY}"))],
        &[
            ("CLAUDE_CODE_USE_VERTEX", "1"),
            ("CLOUD_ML_REGION", "global"),
            ("ANTHROPIC_VERTEX_PROJECT_ID", "mine"),
        ],
    );
    assert!(route(&vertex, "claude").contains("(aiplatform.googleapis.com:443)"));
    vertex.set("ANTHROPIC_VERTEX_BASE_URL", url + "/v1");
    let [mine, other] = ["mine", "other"].map(|project| {
        format!("/v1/projects/{project}/locations/global/publishers/anthropic/models/m:rawPredict")
    });
    fix(
        &vertex,
        &format!("claude --run --env 'CALL={mine} {other}'"),
    )
    .says("404");
    let requests = model.requests();
    assert!(
        requests.len() == 2 && requests[1].contains(&mine),
        "{requests:?}"
    );
    assert!(
        requests
            .iter()
            .all(|request| request.contains(&format!("authorization: Bearer {KEY}")))
    );
}

#[test]
fn a_route_in_any_of_the_users_files_is_followed_or_refused() {
    let url = "http://127.0.0.1:9";
    let opencode =
        json!({"provider": {"anthropic": {"options": {"baseURL": url, "apiKey": "{file:~/key}"}}}})
            .to_string();
    let dotenv = format!("GOOGLE_GEMINI_BASE_URL={url}");
    let by_model = format!("[{{name: openai/m, extra_params: {{api_base: '{url}'}}}}]");
    let files = [
        (".config/opencode/config.json", &*opencode),
        ("key", KEY),
        (".env", &dotenv),
        (".aider.model.settings.yml", &by_model),
    ];
    let world = world(&files, &[("GEMINI_API_KEY", KEY), ("OPENAI_API_KEY", KEY)]);
    for agent in ["gemini", "opencode"] {
        assert!(route(&world, agent).contains("127.0.0.1:9"), "{agent}");
    }
    fix(&world, "aider --model openai/m")
        .exits(3)
        .says(".aider.model.settings.yml");
    fix(&world, "mini --model deepseek")
        .exits(3)
        .says("needs a prefix");
}

#[test]
fn a_route_that_only_the_project_names_is_refused() {
    let url = "http://127.0.0.1:9";
    let world = world(&[], &[("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", KEY)]);
    for (agent, file, text) in [
        (
            "claude",
            ".claude/settings.local.json",
            json!({"env": {"ANTHROPIC_BASE_URL": url}}),
        ),
        (
            "opencode",
            "opencode.json",
            json!({"provider": {"anthropic": {"options": {"baseURL": url}}}}),
        ),
        (
            "aider --model openai/m",
            ".aider.conf.yml",
            json!({"openai-api-base": url}),
        ),
    ] {
        fix(&world, agent).exits(0);
        world.write(file, text.to_string());
        fix(&world, agent)
            .exits(3)
            .says("no route from a project")
            .says(file);
    }
}
