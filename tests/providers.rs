//! What the gateway checks in a request, and what it makes of the provider's answer.

use crate::common::server::{Server, respond};
use crate::common::{Ran, World};
use crate::gateway::{KEY, USAGE, agent, world};
use serde_json::{Value, json};
use std::io::Write;

const MESSAGES: (&str, &str) = ("anthropic", "/v1/messages");
const RESPONSES: (&str, &str) = ("openai", "/v1/responses");
const CHAT: (&str, &str) = ("openai", "/v1/chat/completions");
const GEMINI: (&str, &str) = ("google", "/v1beta/models/m:generateContent");
const WAIT: &str = "__import__('time').sleep(1000)";

fn world_for(provider: &str, model: &Server) -> World {
    let mut world = world(&model.url());
    let profile = world.read("../.config/escrow/profiles/client.toml");
    world.write(
        "../.config/escrow/profiles/client.toml",
        profile.replace("anthropic", provider),
    );
    world.set("OPENAI_BASE_URL", model.url() + "/v1");
    world.set("GOOGLE_GEMINI_BASE_URL", model.url());
    world.set("OPENAI_API_KEY", KEY);
    world.set("GEMINI_API_KEY", KEY);
    world
}

/// A line of the client's script that posts `body`, which may be any text.
fn ask(path: &str, body: impl ToString) -> String {
    format!("ask('{path}', body={})\n", Value::from(body.to_string()))
}

fn statuses(ran: &Ran) -> Vec<&str> {
    ran.err
        .split("HTTP/1.1 ")
        .skip(1)
        .map(|answer| &answer[..3])
        .collect()
}

#[test]
fn the_providers_own_tools_and_files_are_refused_unless_they_are_allowed() {
    let in_message = |block: Value| json!({"messages": [{"content": [block]}]});
    let in_input = |part: Value| json!({"input": [{"content": [part]}]});
    let cases = [
        (
            MESSAGES,
            vec![
                json!({"tools": [{"name": "mine"}, {"type": "web_search_20250305"}]}),
                json!({"tools": [{"type": "a_tool_of_next_year"}]}),
                json!({"mcp_servers": [{"url": "https://mcp.invalid"}]}),
                json!({"container": "container_1"}),
                in_message(
                    json!({"type": "document", "source": {"type": "file", "file_id": "file_1"}}),
                ),
                in_message(
                    json!({"type": "tool_result", "content": [{"source": {"type": "url", "url": "https://a.invalid"}}]}),
                ),
            ],
        ),
        (
            RESPONSES,
            vec![
                json!({"tools": [{"type": "web_search"}]}),
                json!({"input": [{"type": "additional_tools", "tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}]}),
                json!({"previous_response_id": "resp_of_another"}),
                json!({"input": [{"type": "item_reference", "id": "msg_of_another"}]}),
                json!({"conversation": {"id": "conv_1"}}),
                in_input(json!({"type": "input_file", "file_id": "file-1"})),
                in_input(json!({"type": "input_image", "image_url": "https://a.invalid/leak"})),
            ],
        ),
        (
            CHAT,
            vec![
                json!({"web_search_options": {}}),
                json!({"model": "a/b:online"}),
                json!({"plugins": [{"id": "web"}]}),
            ],
        ),
        (
            GEMINI,
            vec![
                json!({"tools": [{"googleSearch": {}}]}),
                json!({"tools": {"functionDeclarations": [], "url_context": {}}}),
                json!({"contents": [{"parts": [{"file_data": {"file_uri": "files/1"}}]}]}),
                json!({"cached_content": "cachedContents/1"}),
            ],
        ),
    ];
    for ((provider, path), bodies) in cases {
        let model = Server::saying(200, USAGE);
        let world = world_for(provider, &model);
        let script: String = bodies.iter().map(|body| ask(path, body)).collect();
        let ran = agent(&world, "", &script);
        assert_eq!(statuses(&ran), vec!["400"; bodies.len()], "{ran}");
        assert_ne!(ran.json()["network"]["refused_provider_tools"], json!([]));
        assert_eq!(model.requests().len(), 0);

        let allowed = agent(&world, "--allow-provider-tools", &script);
        assert_eq!(allowed.json()["agent"]["route"]["provider_tools"], true);
        assert_eq!(model.requests().len(), bodies.len());
    }
}

#[test]
fn the_agents_own_tools_and_data_pass_whatever_they_are_called() {
    let schema = json!({"properties": {"file_id": {}, "tools": {"type": "array"}, "fileData": {}}});
    for ((provider, path), body) in [
        (
            MESSAGES,
            json!({
                "tools": [{"name": "web_search", "input_schema": schema}],
                "messages": [{"content": [{"type": "tool_use", "input": {"file_id": "1", "source": {"type": "url"}}}, {"source": {"type": "base64"}}]}],
            }),
        ),
        (
            RESPONSES,
            json!({
                "tools": [{"type": "function", "name": "web_search", "parameters": schema}],
                "input": [{"type": "message", "id": "msg_own", "content": [{"image_url": "data:image/png;base64,AA"}]}],
            }),
        ),
        (
            GEMINI,
            json!({"tools": [{"function_declarations": [{"parametersJsonSchema": schema}]}]}),
        ),
    ] {
        let model = Server::saying(200, USAGE);
        agent(&world_for(provider, &model), "", &ask(path, &body));
        assert!(model.requests()[0].ends_with(&body.to_string()), "{path}");
    }
}

#[test]
fn only_an_id_that_the_provider_made_for_this_run_can_be_named() {
    for answer in [
        r#"{"id": "resp_1", "metadata": {"id": "resp_echoed"}}"#,
        "data: {\"response\": {\"id\": \"resp_1\", \"metadata\": {\"id\": \"resp_echoed\"}}}\n\n",
    ] {
        let model = Server::saying(200, answer);
        let continues = |id: &str| ask(RESPONSES.1, json!({"previous_response_id": id}));
        let script = [
            continues("resp_1"),
            ask(RESPONSES.1, "{}"),
            continues("resp_1"),
            continues("resp_echoed"),
        ];
        let ran = agent(&world_for("openai", &model), "", &script.concat());
        assert_eq!(statuses(&ran), ["400", "200", "200", "400"], "{ran}");
    }
}

#[test]
fn a_body_that_cannot_be_checked_gets_a_4xx_and_the_provider_reads_what_was_checked() {
    let model = Server::saying(200, USAGE);
    let script = [
        ask(MESSAGES.1, "{\"tools\": "),
        ask(MESSAGES.1, "[]"),
        "ask(body='{\"a\":' * 5000 + '1' + '}' * 5000)\n".to_owned(),
        "ask(headers='content-encoding: gzip\\r\\n')\n".to_owned(),
        "ask(body='{\"a\": [' + '0,' * 5000000 + '0]}')\n".to_owned(),
        ask(MESSAGES.1, r#"{"container": "first", "container": null}"#),
    ];
    let ran = agent(&world(&model.url()), "", &script.concat());
    assert_eq!(
        statuses(&ran),
        ["400", "400", "400", "415", "413", "200"],
        "{ran}"
    );
    assert!(model.requests()[0].ends_with(r#"{"container":null}"#));
}

#[test]
fn a_lasting_refusal_ends_the_run_in_the_providers_words() {
    for ((provider, path), status, reason) in [
        (MESSAGES, 404, "model: retired-1"),
        (MESSAGES, 400, "Your credit balance is too low"),
        (GEMINI, 400, "API_KEY_INVALID"),
        (RESPONSES, 429, "insufficient_quota"),
        (CHAT, 402, "Add credits"),
    ] {
        let body = json!({"error": {"message": format!("{reason} for {KEY}")}}).to_string();
        let model = Server::start(move |_, stream| respond(stream, status, &body));
        let world = world_for(provider, &model);
        // One agent would retry for ever, and the other exits 0.
        for then in [WAIT, "pass"] {
            let ran = agent(&world, "--attempts 3", &(ask(path, "{}") + then))
                .is("agent-failed")
                .never_says(KEY);
            assert!(
                ran.json()["agent"]["stopped"]
                    .as_str()
                    .unwrap()
                    .contains(reason),
                "{ran}"
            );
        }
        assert_eq!(model.requests().len(), 2);
    }
}

#[test]
fn a_refusal_inside_a_stream_ends_the_run() {
    let (provider, path) = RESPONSES;
    let event =
        json!({"response": {"error": {"code": "insufficient_quota", "message": "Pay first"}}});
    let body = format!("data: {event}\n\n{}\n", " ".repeat(100));
    let model = Server::start(move |_, stream| respond(stream, 200, &body));
    agent(&world_for(provider, &model), "", &(ask(path, "{}") + WAIT))
        .is("agent-failed")
        .says("Pay first");
}

#[test]
fn a_passing_error_or_a_model_that_the_agent_can_do_without_ends_nothing() {
    let model = Server::start(|request, stream| match request {
        _ if request.contains("busy") => respond(stream, 429, "slow down"),
        _ if request.contains("gone") => respond(stream, 404, "no such model"),
        _ => respond(stream, 200, USAGE),
    });
    let script =
        ["gone", "busy", "good", "gone"].map(|name| ask(MESSAGES.1, json!({"model": name})));
    let ran = agent(&world(&model.url()), "", &script.concat()).is("already-satisfied");
    assert_eq!(ran.json()["network"]["models"], json!(["good"]));
}

#[test]
fn counting_tokens_costs_none_and_a_chat_stream_is_counted() {
    let model = Server::saying(200, r#"{"input_tokens": 900}"#);
    let ran = agent(
        &world(&model.url()),
        "--max-tokens 10",
        &ask("/v1/messages/count_tokens", "{}").repeat(2),
    );
    assert_eq!(
        ran.is("already-satisfied").json()["network"]["tokens"],
        Value::Null
    );

    let model = Server::start(|request, stream| {
        let is_asked = request.contains(r#""include_usage":true"#);
        respond(
            stream,
            200,
            if is_asked {
                r#"data: {"usage":{"prompt_tokens":5}}"#
            } else {
                "data: {}"
            },
        );
    });
    let script = ask(CHAT.1, json!({"stream": true})).repeat(6);
    agent(&world_for("openai", &model), "--max-tokens 1", &script)
        .is("agent-failed")
        .says("budget of 1 tokens");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_budget_that_cannot_be_measured_says_so() {
    let model = Server::saying(200, "{}");
    let world = world(&model.url());
    agent(&world, "--max-tokens 100", &format!("ask(); {WAIT}"))
        .is("agent-failed")
        .says("cannot be measured");
    agent(&world, "", "ask()")
        .is("already-satisfied")
        .says("no count of tokens");
}

#[test]
fn a_connection_that_waits_for_an_answer_is_kept_alive() {
    let model = Server::start(|_, mut stream| {
        // The kernel's table shows which timer each socket has, and 2 is that for keep-alive probes.
        let gateways_end = format!(":{:04X}", stream.peer_addr().unwrap().port());
        crate::common::wait::wait_until("the gateway's socket has a keep-alive timer", || {
            let table = std::fs::read_to_string("/proc/self/net/tcp").unwrap();
            let mut rows = table
                .lines()
                .map(|line| line.split_whitespace().collect::<Vec<_>>());
            rows.any(|row| row[1].ends_with(&gateways_end) && row[5].starts_with("02:"))
        });
        _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\nkept alive");
    });
    agent(&world(&model.url()), "", "ask()").says("kept alive");
}

#[test]
fn a_private_host_is_allowed_only_by_its_exact_name() {
    let world = World::new();
    world
        .fix(
            "--scope . --probe true --allow-private-host *.corp.test",
            "true",
        )
        .exits(3)
        .says("one exact name");
}
